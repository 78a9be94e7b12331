package cli

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/agentrun/agentrun/session"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// progressLine counts a long operation's files on stderr. On a terminal it
// rewrites one line; in a log it adds one now and then.
type progressLine struct {
	activity string
	count    int
	due      time.Time
	drawn    bool
}

// quietPeriod keeps an operation that ends soon from showing any progress.
const quietPeriod = time.Second

func showProgress(store *session.Store) *progressLine {
	line := &progressLine{due: time.Now().Add(quietPeriod)}
	store.Progress = line.step
	return line
}

func (p *progressLine) step(activity string) {
	if activity != p.activity {
		p.activity, p.count = activity, 0
	}
	p.count++
	switch now := time.Now(); {
	case now.Before(p.due):
	case isTerminal(os.Stderr):
		fmt.Fprintf(os.Stderr, "\r\x1b[K%s: %d files", activity, p.count)
		p.drawn, p.due = true, now.Add(100*time.Millisecond)
	default:
		fmt.Fprintf(os.Stderr, "%s: %d files\n", activity, p.count)
		p.due = now.Add(5 * time.Second)
	}
}

// clear makes way for other output.
func (p *progressLine) clear() {
	if p.drawn {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
	p.drawn, p.due = false, time.Now().Add(quietPeriod)
}
