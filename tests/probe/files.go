package main

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
)

func init() { register("files", "DIR", 1, listFiles) }

// listFiles prints each file below a folder, with its content, on one line.
func listFiles(args []string) error {
	var files []string
	tree := os.DirFS(args[0])
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := fs.ReadFile(tree, name)
		files = append(files, fmt.Sprintf("%s=%q", name, content))
		return err
	})
	fmt.Println(strings.Join(files, " "))
	return err
}
