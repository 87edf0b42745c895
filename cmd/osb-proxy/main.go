// Command osb-proxy is a reverse proxy for Open Service Brokers that lets updates through which
// strict brokers reject for their provision-only parameters.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
)

// Exit statuses other than 0.
const (
	exitFailed = 1
	exitUsage  = 2
)

// exitError ends the process with a status of its choice. Without an error, the output has said why.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }

func main() {
	err := newRoot().ExecuteContext(context.Background())
	if err == nil {
		return
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{exitFailed, err}
	}
	if exit.err != nil {
		for line := range strings.SplitSeq(exit.err.Error(), "\n") {
			fmt.Fprintln(os.Stderr, "osb-proxy:", printable(line))
		}
	}
	os.Exit(exit.status)
}
