package harness

import (
	"encoding/base64"
	"regexp"
	"strings"
)

// secretMark is in every word of an awkward secret, and in no other text.
const secretMark = "Qzxj"

// AwkwardSecret makes a value that quoting, folding and encoding all change. choose picks a number below n.
// Its words have no digits, so that they are masked only as part of a line.
func AwkwardSecret(choose func(n int) int) string {
	joints := []string{
		" ", " ", " ", "  ", "\n", "\n", "\n  ", "\r\n", "\n\n", "\t", "'", `"`, `\`, `\n`, "<", "&", ": ", " #", ", ", "/", "+", "%", "=", "@",
		"é", "\u2028", "\U0001F511", "\x1b", "-", "*", "[", "!",
	}
	var secret strings.Builder
	if choose(2) == 0 {
		secret.WriteString(joints[choose(len(joints))])
	}
	words := []int{1, 2, 4, 24}[choose(4)]
	for i := range words {
		secret.WriteString(secretMark)
		for range 2 + choose(6) {
			secret.WriteByte(byte('a' + choose(26)))
		}
		if i < words-1 || choose(2) == 0 {
			secret.WriteString(joints[choose(len(joints))])
		}
	}
	return secret.String()
}

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{6,}`)

// ShowsSecret reports whether a text has a word of an awkward secret, as it is or within base64.
func ShowsSecret(text string) bool {
	for _, run := range base64Run.FindAllString(text, -1) {
		for skipped := range 4 {
			decoded, _ := base64.RawStdEncoding.DecodeString(run[skipped:]) // What comes before a stray last character counts.
			if strings.Contains(string(decoded), secretMark) {
				return true
			}
		}
	}
	return strings.Contains(text, secretMark)
}
