package region

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func count(cubes []Cube, argument uint64) (n int) {
	for _, c := range cubes {
		if argument&c[2].Mask == c[2].Value {
			n++
		}
	}
	return n
}

func TestAComparisonPutsEachCallInExactlyOneCube(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sparse := func() uint64 { return (random.Uint64() & random.Uint64()) >> random.IntN(65) }
	for range 200 {
		cube, value, valueTwo := fixed(2, sparse(), sparse()), sparse(), sparse()
		for _, argument := range []uint64{0, value - 1, value, value + 1, valueTwo, sparse(), math.MaxUint64} {
			argument = argument&^cube[2].Mask | cube[2].Value
			for op, passes := range map[specs.LinuxSeccompOperator]bool{
				specs.OpEqualTo: argument == value, specs.OpNotEqual: argument != value,
				specs.OpLessThan: argument < value, specs.OpLessEqual: argument <= value,
				specs.OpGreaterThan: argument > value, specs.OpGreaterEqual: argument >= value,
				specs.OpMaskedEqual: argument&value == valueTwo&value,
			} {
				comparison := specs.LinuxSeccompArg{Index: 2, Op: op, Value: value, ValueTwo: valueTwo}
				passing, failing := count(cube.Passing(comparison), argument), count(cube.Failing(comparison), argument)
				if passing+failing != 1 || (passing == 1) != passes {
					t.Fatalf("%#x in %#x under %+v: in %d passing cubes and %d failing", argument, cube[2], comparison, passing, failing)
				}
			}
		}
	}
}
