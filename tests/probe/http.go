package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

func init() {
	register("http", "URL [BODY]", 1, func(args []string) error { return request(os.Stdout, args[0], args[1:]) })
	register("time-http", "COUNT URL [BODY]", 2, timeRequests)
}

// request is a GET, or with a body a POST, by Go's client as it comes.
func request(out io.Writer, url string, body []string) error {
	var response *http.Response
	var err error
	if len(body) == 0 {
		response, err = http.Get(url)
	} else {
		response, err = http.Post(url, "application/json", strings.NewReader(body[0]))
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(out, response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return err
}

// timeRequests prints the median microseconds of requests on one connection.
func timeRequests(args []string) error {
	count, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	times := make([]time.Duration, count)
	for i := range times {
		start := time.Now()
		if err := request(io.Discard, args[1], args[2:]); err != nil {
			return err
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	fmt.Println(times[count/2].Microseconds())
	return nil
}
