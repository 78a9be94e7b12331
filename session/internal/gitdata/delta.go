package gitdata

import (
	"bytes"
	"encoding/binary"
)

// applyDelta builds an object from pieces of its base and literal bytes.
func applyDelta(base, delta []byte) ([]byte, error) {
	instructions := bytes.NewBuffer(delta)
	baseSize, baseErr := binary.ReadUvarint(instructions)
	size, sizeErr := binary.ReadUvarint(instructions)
	if baseErr != nil || sizeErr != nil || baseSize != uint64(len(base)) {
		return nil, errMalformed
	}
	if size > maxObject {
		return nil, errTooLarge
	}
	var result []byte
	for instructions.Len() > 0 && uint64(len(result)) <= size {
		opcode := instructions.Next(1)[0]
		if opcode&0x80 == 0 {
			result = append(result, instructions.Next(int(opcode))...)
			continue
		}
		// Each low bit says whether one byte of the offset or length follows.
		var operands [8]byte
		for bit := range 7 {
			if opcode>>bit&1 != 0 {
				copy(operands[bit:], instructions.Next(1))
			}
		}
		start, length := uint64(binary.LittleEndian.Uint32(operands[:4])), uint64(binary.LittleEndian.Uint32(operands[4:]))
		if length == 0 {
			length = 0x10000
		}
		if start+length > baseSize {
			return nil, errMalformed
		}
		result = append(result, base[start:start+length]...)
	}
	if uint64(len(result)) != size {
		return nil, errMalformed
	}
	return result, nil
}
