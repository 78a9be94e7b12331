package inspect

import "encoding/json"

const (
	maxUsageSize = 8 << 10
	usageKey     = `"usage"`
)

// usageScanner picks token counts out of a response as it passes, whether it
// is one JSON document or a stream of events, in bounded memory.
type usageScanner struct {
	position jsonPosition
	// key is the start of the last string, with its quotes.
	key []byte
	// object is the usage object so far, and objectDepth is zero outside one.
	object      []byte
	objectDepth int

	// Later reports overwrite the fields that they have: streams send running totals.
	usage struct {
		Input         int64 `json:"input_tokens"`
		CacheCreation int64 `json:"cache_creation_input_tokens"`
		CacheRead     int64 `json:"cache_read_input_tokens"`
		Output        int64 `json:"output_tokens"`
		Prompt        int64 `json:"prompt_tokens"`
		Completion    int64 `json:"completion_tokens"`
	}
}

func (s *usageScanner) Write(p []byte) (int, error) {
	for _, c := range p {
		s.scan(c)
	}
	return len(p), nil
}

func (s *usageScanner) scan(c byte) {
	if c == '\n' && s.position.inString {
		// No JSON string spans lines, so that was a stray quote in a comment.
		s.position = jsonPosition{}
	}
	wasInString := s.position.inString
	structural := s.position.advance(c)
	switch {
	case s.objectDepth > 0:
		if len(s.object) < maxUsageSize {
			s.object = append(s.object, c)
		}
		if s.position.depth < s.objectDepth {
			s.objectDepth = 0
			_ = json.Unmarshal(s.object, &s.usage)
		}
	case !structural && !wasInString:
		s.key = append(s.key[:0], c)
	case !structural:
		if len(s.key) <= len(usageKey) {
			s.key = append(s.key, c)
		}
	case c == '{' || c == ',':
		// The provider's is at the top, or in an event's message or response.
		// One that is deeper is in a tool call, which the model wrote.
		if c == '{' && string(s.key) == usageKey && s.position.depth <= 3 {
			s.object, s.objectDepth = append(s.object[:0], c), s.position.depth
		}
		s.key = s.key[:0]
	}
}

// totals counts cached input as input, as OpenAI does and Anthropic does not.
func (s *usageScanner) totals() (input, output int64) {
	u := s.usage
	return max(u.Input+u.CacheCreation+u.CacheRead, u.Prompt), max(u.Output, u.Completion)
}
