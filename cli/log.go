package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/printable"
	"github.com/agentrun/agentrun/policy"
)

func configureLog(c *cli.Context) error {
	if c.Bool("debug") {
		logrus.SetLevel(logrus.DebugLevel)
		logrus.SetReportCaller(true)
	}
	switch format := c.String("log-format"); format {
	case "", "text":
	case "json":
		logrus.SetFormatter(new(logrus.JSONFormatter))
	default:
		return fmt.Errorf("invalid log-format: %s", format)
	}
	if path := c.String("log"); path != "" {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		if err != nil {
			return err
		}
		logrus.SetOutput(file)
	}
	return nil
}

// failure puts an error on one line, whatever the names in it hold. Only a
// policy's list of problems keeps its lines.
func failure(what string, err error) error {
	if _, isList := errors.AsType[*policy.InvalidError](err); isList {
		return fmt.Errorf("%s failed: %w", what, err)
	}
	return fmt.Errorf("%s failed: %s", what, printable.Line(err.Error()))
}

// report sends an error where its caller looks: engines read the log, and
// people read stderr.
//
// runc logs to stderr by default, which escapes the quotes in a message. Here
// that is kept for JSON, which programs parse, and people get the plain text.
func report(err error) {
	logger := logrus.StandardLogger()
	_, isJSON := logger.Formatter.(*logrus.JSONFormatter)
	toStderr := logger.Out == os.Stderr
	if isJSON || !toStderr {
		logrus.Error(err)
	}
	if isJSON && toStderr {
		return
	}
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(os.Stderr, printable.Line(strings.TrimSuffix(line, "\n")))
	}
}
