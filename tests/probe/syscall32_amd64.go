package main

import (
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"
)

func init() {
	register("syscall32", "NUMBER [INTEGER]...", 1, syscall32)
}

func int80(number, first, second, third uint32) int32

// syscall32 makes one i386 call, with up to three arguments, from this 64-bit process.
func syscall32(args []string) error {
	var words [4]uint32
	if len(args) > len(words) {
		return fmt.Errorf("at most %d arguments", len(words)-1)
	}
	for i, arg := range args {
		word, err := strconv.ParseInt(arg, 0, 64)
		if err != nil {
			return err
		}
		words[i] = uint32(word)
	}
	result := int80(words[0], words[1], words[2], words[3])
	if result < 0 {
		return unix.Errno(-result)
	}
	fmt.Println("ok", result)
	return nil
}
