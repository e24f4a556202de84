// Package release tests what a release promises to every later one: the names that
// broker and brokertest export, and its stored data.
package release

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/record"
)

func TestRecordOfExportedNames(t *testing.T) {
	root := record.Root(t)
	var lines []string
	err := filepath.WalkDir(filepath.Join(root, "broker"), func(path string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if d.IsDir() && d.Name() == "testdata" {
			return fs.SkipDir
		}
		if !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil || file.Name.Name == "main" {
			return err
		}
		dir, err := filepath.Rel(root, filepath.Dir(path))
		for _, line := range exported(file) {
			lines = append(lines, filepath.ToSlash(dir)+": "+line)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	record.Check(t, "go.txt", lines)
}

func exported(file *ast.File) (lines []string) {
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			receiver := ""
			if decl.Recv != nil {
				receiver = strings.TrimPrefix(types.ExprString(decl.Recv.List[0].Type), "*") + "."
			}
			if decl.Name.IsExported() && ast.IsExported(receiver+decl.Name.Name) {
				lines = append(lines, "func "+receiver+decl.Name.Name+signature(decl.Type))
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				lines = append(lines, exportedBySpec(decl.Tok, spec)...)
			}
		}
	}
	return lines
}

func exportedBySpec(kind token.Token, spec ast.Spec) (lines []string) {
	switch spec := spec.(type) {
	case *ast.ValueSpec:
		for _, name := range spec.Names {
			if name.IsExported() {
				lines = append(lines, kind.String()+" "+name.Name)
			}
		}
	case *ast.TypeSpec:
		if !spec.Name.IsExported() {
			return nil
		}
		name := "type " + spec.Name.Name
		switch typ := spec.Type.(type) {
		case *ast.StructType:
			return append(members(name+".", typ.Fields), name+" struct")
		case *ast.InterfaceType:
			// One line, since a new method would break those who implement it.
			return []string{name + " interface { " + strings.Join(members("", typ.Methods), "; ") + " }"}
		}
		return []string{name + " " + types.ExprString(spec.Type)}
	}
	return lines
}

func members(prefix string, fields *ast.FieldList) (lines []string) {
	for _, f := range fields.List {
		typ := " " + types.ExprString(f.Type)
		if function, ok := f.Type.(*ast.FuncType); ok {
			typ = signature(function)
		}
		if len(f.Names) == 0 && ast.IsExported(strings.Trim(typ, " *")) {
			lines = append(lines, prefix+typ[1:]+" embedded")
		}
		for _, name := range f.Names {
			if name.IsExported() {
				lines = append(lines, prefix+name.Name+typ)
			}
		}
	}
	return lines
}

// signature leaves out the names of parameters, which callers cannot see.
func signature(f *ast.FuncType) string {
	list := func(fields *ast.FieldList) string {
		var all []string
		for i := 0; fields != nil && i < len(fields.List); i++ {
			for range max(len(fields.List[i].Names), 1) {
				all = append(all, types.ExprString(fields.List[i].Type))
			}
		}
		return "(" + strings.Join(all, ", ") + ")"
	}
	return strings.TrimSuffix(list(f.Params)+" "+list(f.Results), " ()")
}
