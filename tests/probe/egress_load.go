package main

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"time"
)

func init() {
	register("download", "ADDRESS", 1, download)
	register("time-connect", "COUNT ADDRESS", 2, timeConnections)
	register("crowd", "COUNT ADDRESS", 2, crowd)
}

// download reads all that a server sends, and prints the rate in MB/s.
func download(args []string) error {
	conn, err := dialWithDeadline(args[0])
	if err != nil {
		return err
	}
	defer conn.Close()
	start := time.Now()
	// Hiding both types makes it read into this buffer, as an ordinary client does.
	n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{conn}, make([]byte, 128<<10))
	if err == nil {
		fmt.Println(float64(n) / 1e6 / time.Since(start).Seconds())
	}
	return err
}

// exchange sends a byte to an echo server, and waits for it.
func exchange(conn net.Conn) error {
	message := []byte{0}
	if _, err := conn.Write(message); err != nil {
		return err
	}
	_, err := conn.Read(message)
	return err
}

// connectOften resolves an echo server's name once, then connects to it many
// times. It passes on each connection after its first exchange.
func connectOften(args []string, then func(conn net.Conn, took time.Duration)) error {
	count, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	address, err := net.ResolveTCPAddr("tcp4", args[1])
	if err != nil {
		return err
	}
	for range count {
		start := time.Now()
		conn, err := dialWithDeadline(address.String())
		if err != nil {
			return err
		}
		if err := exchange(conn); err != nil {
			return err
		}
		then(conn, time.Since(start))
	}
	return nil
}

// timeConnections prints the median time to connect and exchange, in milliseconds.
func timeConnections(args []string) error {
	var times []time.Duration
	err := connectOften(args, func(conn net.Conn, took time.Duration) {
		times = append(times, took)
		conn.Close()
	})
	if err == nil {
		slices.Sort(times)
		fmt.Println(times[len(times)/2].Seconds() * 1000)
	}
	return err
}

// crowd opens connections and keeps them all, then uses each again. It prints
// the time for the whole, in milliseconds.
func crowd(args []string) error {
	start := time.Now()
	var open []net.Conn
	if err := connectOften(args, func(conn net.Conn, _ time.Duration) { open = append(open, conn) }); err != nil {
		return fmt.Errorf("after %d connections: %w", len(open), err)
	}
	for _, conn := range open {
		if err := conn.SetDeadline(time.Now().Add(networkTimeout)); err != nil {
			return err
		}
		if err := exchange(conn); err != nil {
			return err
		}
	}
	fmt.Println(time.Since(start).Seconds() * 1000)
	return nil
}
