package definitions

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/settmq/settmq/internal/importer"
	"github.com/settmq/settmq/internal/vhost"
)

// Load is Parse for a file, or for the files of a directory in the order of their
// names. Those make one import, so each may refer to what any other defines.
func Load(path string) (*importer.Definitions, []importer.Skipped, error) {
	files, err := filesAt(path)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read the definitions: %w", err)
	}
	p := newParser("")
	for _, file := range files {
		data, err := readAtMost(file, MaxBytes+1)
		if err != nil {
			return nil, nil, fmt.Errorf("cannot read the definitions: %w", err)
		}
		if file != path {
			p.prefix = filepath.Base(file) + ": "
		}
		if err := p.readFile(data); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	return &p.Definitions, p.skipped, nil
}

// DigestParameter is the global parameter in which RabbitMQ, too, notes what a start has imported.
const DigestParameter = "imported_definition_hash_value"

// Digest returns that parameter for the files that Load would read.
func Digest(path string) (vhost.Parameter, error) {
	files, err := filesAt(path)
	sum := sha256.New()
	for i := 0; i < len(files) && err == nil; i++ {
		var data []byte
		data, err = readAtMost(files[i], MaxBytes+1)
		sum.Write(data)
	}
	if err != nil {
		return vhost.Parameter{}, fmt.Errorf("cannot read the definitions: %w", err)
	}
	return vhost.Parameter{Name: DigestParameter, Value: fmt.Appendf(nil, `"%x"`, sum.Sum(nil))}, nil
}

// filesAt follows links and passes over hidden names and directories, which is
// how Kubernetes lays out a mounted ConfigMap or Secret.
func filesAt(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), ".") {
			continue
		}
		file := filepath.Join(path, e.Name())
		info, err := os.Stat(file)
		if err != nil {
			return nil, err
		}
		if info.Mode().IsRegular() {
			files = append(files, file)
		}
	}
	return files, nil
}

func readAtMost(file string, bytes int64) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // it was only read
	return io.ReadAll(io.LimitReader(f, bytes))
}
