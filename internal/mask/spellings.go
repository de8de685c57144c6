package mask

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file lists the ways in which a server, a chart or a container may write a value.

const (
	// longValue is the length beyond which only the likeliest spellings are worth their memory.
	longValue = 512
	// hugeValue is the length beyond which little but its lines is.
	hugeValue = 64 << 10
)

// lineBreaks are those of YAML.
const lineBreaks = "\n\r\u0085\u2028\u2029"

var (
	// needsNoEscape is text that every kind of quoting leaves as it is.
	needsNoEscape = regexp.MustCompile(`^[\w.-]*$`)
	// bareKey is a line of YAML that holds no value. Masking it would garble the names of fields in messages.
	bareKey = regexp.MustCompile(`^(- )?[a-z]{1,12}:$`)
	word    = regexp.MustCompile(`[a-zA-Z0-9]{8,}`)
	// isBase64 matches a line of a key or a certificate.
	isBase64 = regexp.MustCompile(`^[A-Za-z0-9+/]{60,}=*$`)
	// alias matches what YAML takes for one where a chart leaves the quotes out. Its error then has the name.
	alias  = regexp.MustCompile(`\*[\w-]+`)
	number = regexp.MustCompile(`^[-+]?[0-9]+(\.[0-9]+)?$`)
)

// wholeSpellings are those of all of a value.
func wholeSpellings(value string) []string {
	trimmed := strings.TrimSpace(value)
	if len(trimmed) < shortest {
		return nil
	}
	all := slices.Concat([]string{value, encode(value)}, escapes(value), spellings(trimmed, len(value) <= longValue))
	if number.MatchString(trimmed) {
		if parsed, err := strconv.ParseFloat(trimmed, 64); err == nil {
			all = append(all, fmt.Sprint(parsed), strconv.FormatFloat(parsed, 'f', -1, 64)) // Helm makes a float of every number.
		}
	}
	return distinct(all)
}

// partSpellings are those of a value's lines, and of its words that look random, such as the password in a URL.
func partSpellings(value string) []string {
	var all []string
	whole := strings.TrimSpace(value)
	for line := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(lineBreaks, r) }) {
		line = strings.TrimSpace(line)
		switch {
		case len(line) < shortest || bareKey.MatchString(line):
		case line == whole:
		case len(value) > hugeValue:
			all = append(all, line, asJSON(line))
		case len(value) > longValue && isBase64.MatchString(line):
			all = append(append(all, line), encodings(line)...)
		default:
			all = append(all, spellings(line, len(value) <= longValue)...)
		}
		if len(value) <= hugeValue && !isBase64.MatchString(line) {
			all = append(all, oddWords(line)...)
		}
	}
	return distinct(all)
}

func oddWords(line string) []string {
	words := slices.DeleteFunc(word.FindAllString(line, -1), isOrdinary)
	for _, found := range alias.FindAllString(line, -1) {
		words = append(words, found[1:])
	}
	return words
}

// isOrdinary reports a word that lacks letters or digits.
func isOrdinary(word string) bool {
	const digits = "0123456789"
	return !strings.ContainsAny(word, digits) || strings.Trim(word, digits) == ""
}

// spellings has a text as it is, escaped and encoded. If thorough, it also has what was escaped and then escaped again, or encoded.
func spellings(text string, thorough bool) []string {
	once := escapes(text)
	all := slices.Concat([]string{text}, once, encodings(text))
	if thorough {
		for _, escaped := range once {
			all = slices.Concat(all, []string{asGo(escaped), asJSON(escaped)}, encodings(escaped))
		}
	}
	return all
}

// escapes are what a text becomes between quotes or in a URL, where that differs.
func escapes(text string) []string {
	if needsNoEscape.MatchString(text) {
		return nil
	}
	all := []string{asGo(text), asJSON(text), strings.ReplaceAll(text, "'", "''")}
	if len(text) <= hugeValue {
		all = append(all, unquoted(strconv.QuoteToASCII(text)), asYAML(text), url.QueryEscape(text), url.PathEscape(text), url.User(text).String())
	}
	return slices.DeleteFunc(distinct(all), func(escaped string) bool { return escaped == text })
}

func asGo(text string) string { return unquoted(strconv.Quote(text)) }

func asJSON(text string) string {
	quoted, _ := json.Marshal(text) // Any string has a JSON form.
	return unquoted(string(quoted))
}

// asYAML is the text in YAML's double quotes, which have escapes of their own.
func asYAML(text string) string {
	quoted, err := yaml.Marshal(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: text})
	if err != nil {
		return text // It is not UTF-8, so YAML has it as base64.
	}
	return unquoted(strings.TrimSpace(string(quoted)))
}

func unquoted(text string) string { return text[1 : len(text)-1] }

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// encodings are the characters that a text alone decides in the base64 of a longer one, for each of the three places at which it may begin.
func encodings(text string) []string {
	const bitsPerCharacter = 6
	var all []string
	for before := range 3 {
		encoded := encode(strings.Repeat("\x00", before) + text)
		first := (8*before + bitsPerCharacter - 1) / bitsPerCharacter
		end := 8 * (before + len(text)) / bitsPerCharacter
		own := encoded[first:end]
		all = append(all, own, strings.ReplaceAll(strings.ReplaceAll(own, "+", "-"), "/", "_")) // The second is for URLs.
	}
	return all
}

func distinct(texts []string) []string {
	slices.Sort(texts)
	return slices.Compact(texts)
}
