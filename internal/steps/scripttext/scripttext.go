// Package scripttext tells from a script's text what it may read and change. It goes by words, and runs nothing.
package scripttext

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Text is the lines of a script and of its helpers, without comments. A continued line is joined with the next.
type Text []string

// Of reads the content of one file.
func Of(content []byte) (text Text) {
	for line := range strings.Lines(strings.ReplaceAll(string(content), "\\\n", " ")) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") {
			text = append(text, line)
		}
	}
	return text
}

// Path is a word that may name files.
type Path struct {
	// Glob is relative to some folder. A variable in it has become a *.
	Glob string
	// Plain is set for a word that may as well be a command, an argument, a kind with a name, or a part of a URL.
	Plain bool
	// Anchored is set for a word that begins with a variable or a command, and so need not lead from the working folder.
	Anchored bool
	// Written is set for a word that the script plainly writes to.
	Written bool
}

var (
	variable  = regexp.MustCompile(`\$\{[^}]*\}|\$[A-Za-z_0-9]+`)
	separator = regexp.MustCompile("[\\s`;|&<>()=,@\\[\\]{}]+")
	letter    = regexp.MustCompile(`\pL`)
	written   = regexp.MustCompile(`>\s*[^\s;|&]+|\b(tee|sed -i|touch|rm)\b[^;|&<]*`)
	request   = regexp.MustCompile(`\b(curl|wget)\b`)
	kindName  = regexp.MustCompile(`^[a-z.]+/\*$`)
	output    = regexp.MustCompile(`\bSTEP_OUT_(\w+)`)
	quotes    = strings.NewReplacer(`"`, "", `'`, "")
)

// Paths lists the words that may name files, each once. A variable or a command at the start of one is taken for a folder.
func (t Text) Paths() []Path {
	var paths []Path
	seen := map[Path]bool{}
	for _, line := range t {
		line = strings.ReplaceAll(quotes.Replace(line), ")/", " */")
		line = variable.ReplaceAllString(line, "*")
		targets := separator.Split(strings.Join(written.FindAllString(line, -1), " "), -1)
		for _, word := range separator.Split(line, -1) {
			path := Path{
				Glob:     strings.TrimPrefix(word, "*/"),
				Plain:    !strings.Contains(word, "/") || kindName.MatchString(word) || request.MatchString(line),
				Anchored: strings.HasPrefix(word, "*/"),
				Written:  slices.Contains(targets, word),
			}
			if !seen[path] && letter.MatchString(path.Glob) && !strings.ContainsAny(path.Glob[:1], "-/") && !strings.ContainsAny(path.Glob, `:\`) {
				seen[path] = true
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// Outputs lists the keys of the outputs whose variables the text has.
func (t Text) Outputs() (keys []string) {
	for _, m := range output.FindAllStringSubmatch(strings.Join(t, "\n"), -1) {
		keys = append(keys, m[1])
	}
	return keys
}

// Has reports whether the text has a name as a whole word.
func (t Text) Has(name string) bool {
	return slices.ContainsFunc(t, func(line string) bool { return hasWord(line, name) })
}

func hasWord(line, name string) bool {
	for start := 0; start <= len(line); start++ {
		i := strings.Index(line[start:], name)
		if i < 0 {
			break
		}
		start += i
		end := start + len(name)
		begins := start == 0 || (!inWord(line[start-1]) && line[start-1] != '.')
		ends := end == len(line) || !inWord(line[end])
		if begins && ends {
			return true
		}
	}
	return false
}

func inWord(b byte) bool {
	return b == '-' || b == '_' || ('0' <= b && b <= '9') || ('a' <= b && b <= 'z') || ('A' <= b && b <= 'Z')
}

// MaySet reports whether the text has one of the keys on the way to a field, or may have it in another file. With no keys, any field is meant.
func (t Text) MaySet(keys []string) bool {
	all := strings.Join(t, "\n")
	return len(keys) == 0 || unseenFields.MatchString(all) || slices.ContainsFunc(keys, func(key string) bool {
		return !commonKey.MatchString(key) && strings.Contains(all, key)
	})
}

var (
	unseenFields = regexp.MustCompile(`--patch-file|\s(apply|replace|upgrade)\s`)
	commonKey    = regexp.MustCompile(`^(spec|metadata|template|containers|name|value)$`)
)

// Reach is how plainly a script changes an object.
type Reach int

// The reaches.
const (
	Untouched Reach = iota // as far as kubectl, oc and helm go
	Possibly               // a command chooses its objects by a file, a selector or a variable
	ByName
)

var (
	writing = regexp.MustCompile(`(?i)\b(kubectl|oc|helm)\b.*\s(annotate|apply|delete|label|patch|replace|scale|set|uninstall|upgrade)\s`)
	// Of what kubectl and helm can do, only these take an object away.
	deleting  = regexp.MustCompile(`\s(delete|uninstall)\s`)
	selecting = regexp.MustCompile(`\s(-f|-k|-l|--all|--filename|--kustomize|--selector)\b`)
	namespace = regexp.MustCompile(`\s(-n|--namespace)[\s=]+\S+`)
)

// Object is what a command may name.
type Object struct {
	Name string
	// Kinds are the words for its kind, in lower case. For a Helm release, that is "helm".
	Kinds []string
}

// Changes says how plainly a command of the script changes an object.
func (t Text) Changes(o Object) Reach { return t.reach(o, writing) }

// Deletes is [Text.Changes], for the commands that delete.
func (t Text) Deletes(o Object) Reach { return t.reach(o, deleting) }

func (t Text) reach(o Object, verb *regexp.Regexp) Reach {
	reach := Untouched
	for _, line := range t {
		line = namespace.ReplaceAllString(line, "")
		words := strings.FieldsFunc(strings.ToLower(line), func(r rune) bool { return !unicode.IsLetter(r) })
		hasKind := slices.ContainsFunc(o.Kinds, func(kind string) bool { return slices.Contains(words, kind) })
		switch {
		case !writing.MatchString(line) || !verb.MatchString(line):
		case hasKind && hasWord(line, o.Name):
			return ByName
		case selecting.MatchString(line) || (hasKind && strings.Contains(line, "$") && t.Has(o.Name)):
			reach = Possibly
		}
	}
	return reach
}
