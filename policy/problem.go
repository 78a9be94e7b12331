package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/printable"
)

// Position is a place in a file. Line is zero when it means the whole file.
type Position struct {
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Problem is an error or a warning about a place in a file.
type Problem struct {
	Position
	Message string `json:"message"`
}

// String returns "FILE:LINE:COLUMN: message", safe to show on a terminal.
func (p Problem) String() string {
	return printable.Line(p.Position.String() + ": " + p.Message)
}

// InvalidError holds everything that is wrong with a policy.
type InvalidError struct {
	Problems []Problem
}

func (e *InvalidError) Error() string {
	lines := make([]string, len(e.Problems))
	for i, problem := range e.Problems {
		lines[i] = problem.String()
	}
	return strings.Join(lines, "\n")
}

// inFileOrder sorts problems, and drops those that an alias repeated.
func inFileOrder(problems []Problem) []Problem {
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return slices.Compact(problems)
}
