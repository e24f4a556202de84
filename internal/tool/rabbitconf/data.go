package rabbitconf

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const oneDataDirectory = "all data goes to the one data directory, and none would be where this says"

// nodeFiles are in the directory of a RabbitMQ node: of any release, with Mnesia, and with Khepri.
var nodeFiles = []string{"msg_stores", "node-type.txt", "schema.DAT", "cluster_nodes.config", "coordination"}

// CheckData refuses a data directory on a volume that holds a RabbitMQ node's data. The broker
// would start empty there, and seem to have lost the messages.
func CheckData(dir string) error {
	dir = filepath.Clean(dir)
	candidates := []string{dir}
	parents := []string{dir, filepath.Join(dir, "mnesia")}
	if filepath.Base(dir) == "settmq" { // as the image lays it out, beside the nodes' directories or in one
		parents = append(parents, filepath.Dir(dir))
		candidates = append(candidates, filepath.Dir(dir))
	}
	for _, parent := range parents {
		entries, _ := os.ReadDir(parent) // most often there is no such directory
		for _, e := range entries {
			if strings.Contains(e.Name(), "@") {
				candidates = append(candidates, filepath.Join(parent, e.Name()))
			}
		}
	}
	for _, node := range candidates {
		for _, name := range nodeFiles {
			if _, err := os.Lstat(filepath.Join(node, name)); err == nil {
				return fmt.Errorf("%s holds RabbitMQ's own data, which settmq cannot read; give settmq an empty volume or data-dir, "+
					"and with both brokers running copy the definitions and messages with settmq migrate", node)
			}
		}
	}
	return nil
}
