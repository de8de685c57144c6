package ci

import (
	"errors"
	"strconv"
	"strings"
)

// This file reads the texts that flags, variables, params and inputs have in common.

// ParseSwitch reads true or false from a flag, a variable, a param or an input. An empty text is false.
func ParseSwitch(text string) (bool, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if text == "" {
		return false, nil
	}
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, errors.New("expected true or false")
	}
	return on, nil
}

// NonEmptyLines splits a text into its lines, without the space around each, and leaves the empty ones out.
func NonEmptyLines(text string) []string {
	var lines []string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}
