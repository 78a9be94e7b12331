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

// Masked returns c with one argument's mask bits fixed at value.
func (c Cube) Masked(index uint, mask, value uint64) Cube {
	c[index].Mask, c[index].Value = mask, value&mask
	return c
}

// Equal returns c with one argument fixed at value.
func (c Cube) Equal(index uint, value uint64) Cube {
	return c.Masked(index, math.MaxUint64, value)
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

// Subtract returns disjoint cubes that hold the calls of c that other lacks.
func (c Cube) Subtract(other Cube) []Cube {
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

// Split divides c into the calls that pass a comparison and those that fail it.
func (c Cube) Split(comparison specs.LinuxSeccompArg) (pass, fail []Cube) {
	index, value := comparison.Index, comparison.Value
	var parts []Cube
	switch comparison.Op {
	case specs.OpMaskedEqual:
		parts = []Cube{Cube{}.Masked(index, value, comparison.ValueTwo)}
	default:
		// Each part of the complement has one highest bit that differs from
		// value, so it lies wholly below value or wholly above it.
		equal := Cube{}.Equal(index, value)
		for _, part := range append(Cube{}.Subtract(equal), equal) {
			if holds(comparison.Op, part[index].Value, value) {
				parts = append(parts, part)
			} else if common, ok := c.Intersect(part); ok {
				fail = append(fail, common)
			}
		}
	}
	for _, part := range parts {
		if common, ok := c.Intersect(part); ok {
			pass = append(pass, common)
		}
	}
	switch {
	case len(pass) == 0:
		return nil, []Cube{c}
	case comparison.Op == specs.OpMaskedEqual:
		return pass, c.Subtract(parts[0])
	case len(fail) == 0:
		return []Cube{c}, nil
	}
	return pass, fail
}

func holds(op specs.LinuxSeccompOperator, argument, value uint64) bool {
	switch {
	case argument < value:
		return op == specs.OpLessThan || op == specs.OpLessEqual || op == specs.OpNotEqual
	case argument > value:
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
