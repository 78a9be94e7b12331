package main

import (
	"fmt"
	"runtime"
	"strconv"
)

func init() {
	register("threads", "COUNT", 1, threads)
}

// threads has this many threads at once, and prints "ok". Where it can't, Go
// ends the program with "failed to create new OS thread".
func threads(args []string) error {
	count, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	locked := make(chan struct{})
	for range count {
		go func() {
			runtime.LockOSThread()
			locked <- struct{}{}
			select {}
		}()
		<-locked
	}
	fmt.Println("ok")
	return nil
}
