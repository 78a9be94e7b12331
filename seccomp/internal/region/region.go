// Package region does set algebra on the arguments of a system call.
//
// A seccomp rule may compare each argument only once, so "below 38 and not 16"
// can't be written as it stands. But every comparison is a union of masked
// equalities, and those are closed under intersection.
package region

import (
	"math"
	"math/bits"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Arguments is how many arguments a system call can have.
const Arguments = 6

// Cube is the set of calls in which each argument's Mask bits equal its Value.
// The zero Cube holds every call.
type Cube [Arguments]struct{ Mask, Value uint64 }

// Within returns the calls whose arguments have no bit outside word.
func Within(word uint64) Cube {
	var c Cube
	for i := range c {
		c[i].Mask = ^word
	}
	return c
}

// fixed returns the calls in which one argument's mask bits equal value.
func fixed(index uint, mask, value uint64) Cube {
	var c Cube
	c[index].Mask, c[index].Value = mask, value&mask
	return c
}

// Intersect returns the calls that are in both cubes, and whether there are any.
func (c Cube) Intersect(other Cube) (Cube, bool) {
	for i, o := range other {
		if (c[i].Value^o.Value)&c[i].Mask&o.Mask != 0 {
			return Cube{}, false
		}
		c[i].Mask |= o.Mask
		c[i].Value |= o.Value
	}
	return c, true
}

// subtract returns disjoint cubes that hold the calls of c that other lacks.
func (c Cube) subtract(other Cube) []Cube {
	if _, overlap := c.Intersect(other); !overlap {
		return []Cube{c}
	}
	var rest []Cube
	for i, o := range other {
		for free := o.Mask &^ c[i].Mask; free != 0; {
			bit := uint64(1) << (bits.Len64(free) - 1)
			free &^= bit
			c[i].Mask |= bit
			differs := c
			differs[i].Value |= ^o.Value & bit
			rest = append(rest, differs)
			c[i].Value |= o.Value & bit
		}
	}
	return rest
}

// Passing returns the calls of c that pass a comparison, as disjoint cubes.
func (c Cube) Passing(comparison specs.LinuxSeccompArg) []Cube { return c.filter(comparison, true) }

// Failing returns the rest of c.
func (c Cube) Failing(comparison specs.LinuxSeccompArg) []Cube { return c.filter(comparison, false) }

func (c Cube) filter(comparison specs.LinuxSeccompArg, want bool) []Cube {
	index, value, op := comparison.Index, comparison.Value, comparison.Op
	equal := fixed(index, math.MaxUint64, value)
	if op == specs.OpMaskedEqual {
		equal, op = fixed(index, value, comparison.ValueTwo), specs.OpEqualTo
	}
	var kept []Cube
	if common, ok := c.Intersect(equal); ok && holds(op, 0) == want {
		kept = append(kept, common)
	}
	switch below, above := holds(op, -1) == want, holds(op, 1) == want; {
	case below && above:
		kept = append(kept, c.subtract(equal)...)
	case below || above:
		// Each part of the complement has one highest bit that differs from
		// value, so it lies wholly below value or wholly above it.
		for _, part := range (Cube{}).subtract(equal) {
			if common, ok := c.Intersect(part); ok && (part[index].Value < value) == below {
				kept = append(kept, common)
			}
		}
	}
	return kept
}

// holds reports whether op holds for an argument that is below its value (-1), at it (0) or above it (1).
func holds(op specs.LinuxSeccompOperator, order int) bool {
	switch order {
	case -1:
		return op == specs.OpLessThan || op == specs.OpLessEqual || op == specs.OpNotEqual
	case 1:
		return op == specs.OpGreaterThan || op == specs.OpGreaterEqual || op == specs.OpNotEqual
	}
	return op == specs.OpEqualTo || op == specs.OpLessEqual || op == specs.OpGreaterEqual
}

// Comparisons returns c as the conditions of one rule, for an ABI whose
// arguments have the bits of word.
func (c Cube) Comparisons(word uint64) []specs.LinuxSeccompArg {
	var all []specs.LinuxSeccompArg
	for i, arg := range c {
		switch mask := arg.Mask & word; mask {
		case 0:
		case word:
			all = append(all, specs.LinuxSeccompArg{Index: uint(i), Op: specs.OpEqualTo, Value: arg.Value})
		default:
			all = append(all, specs.LinuxSeccompArg{Index: uint(i), Op: specs.OpMaskedEqual, Value: mask, ValueTwo: arg.Value})
		}
	}
	return all
}
