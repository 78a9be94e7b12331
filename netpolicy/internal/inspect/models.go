package inspect

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxFields bounds the keys of an object, and the models of a request.
const maxFields = 1024

// requestedModels returns each model that a request could run, its main one
// first. Parsers differ over repeated keys and their case, so a body in which
// that could matter is an error.
func requestedModels(r *http.Request, body []byte) ([]string, error) {
	if len(r.Header.Values("Content-Encoding")) > 0 {
		return nil, errors.New("its body is compressed")
	}
	for parameter := range r.URL.Query() {
		if foldKey(parameter) == "model" {
			return nil, errors.New("its query names a model")
		}
	}
	if !utf8.Valid(body) || !json.Valid(body) {
		return nil, errors.New("its body is not JSON")
	}
	fields, err := modelFields(jsonValue(body).trimmed())
	if err != nil {
		return nil, err
	}
	if fields["model"] == nil {
		return nil, errors.New("its body names no model")
	}

	// Routers take fallbacks, and some tools run a model of their own.
	values := []jsonValue{fields["model"]}
	for _, list := range []string{"models", "fallbacks", "tools"} {
		for item := range fields[list].asList() {
			if item.isObject() {
				nested, err := modelFields(item)
				if err != nil {
					return nil, err
				}
				item = nested["model"]
			}
			if item != nil && string(item) != "null" {
				values = append(values, item)
			}
			if len(values) > maxFields {
				return nil, errors.New("its body names too many models")
			}
		}
	}
	models := make([]string, len(values))
	for i, value := range values {
		if models[i] = value.text(); !isModelName(models[i]) {
			return nil, errors.New("its body has a model that is not a plain name")
		}
	}
	return models, nil
}

// modelFields returns the members of an object that can choose a model.
func modelFields(object jsonValue) (map[string]jsonValue, error) {
	fields := map[string]jsonValue{}
	seen := map[string]bool{}
	for quoted, value := range object.members() {
		key := quoted.text()
		folded := foldKey(key)
		if len(seen) >= maxFields || len(quoted) > maxRecordedText {
			return nil, errors.New("its body has too many keys, or too long a key")
		}
		if seen[folded] {
			return nil, errors.New("its body repeats a key")
		}
		seen[folded] = true
		switch folded {
		case "model", "models", "fallbacks", "tools":
			if key != folded {
				return nil, fmt.Errorf("its body spells the key %q oddly", folded)
			}
			fields[key] = value
		}
	}
	return fields, nil
}

// foldKey returns a key as the most lenient parser would see it: cut at a
// NUL, with neither case nor punctuation.
func foldKey(key string) string {
	key, _, _ = strings.Cut(key, "\x00")
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, key)
}

// isModelName refuses text that a pattern's "*" would match but a server
// could take for a list of models or for a path.
func isModelName(name string) bool {
	return name != "" && len(name) <= maxRecordedText && !strings.Contains(name, "..") &&
		!strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == ',' })
}
