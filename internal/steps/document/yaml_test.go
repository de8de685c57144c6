package document_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/steps/document"
)

// placed puts an error's line before it.
func placed(err error) string {
	if fault, ok := errors.AsType[*document.Error](err); ok {
		return fmt.Sprintf("%d: %s", fault.Line, fault.Text)
	}
	return fmt.Sprint(err)
}

func TestAFaultIsNamedByItsOwnLine(t *testing.T) {
	for text, want := range map[string]string{
		"a:\n  b:\n    c: 1\n    d: 1\n   e: 1\nf: 1\n": "5: not valid YAML: did not find expected key",
		"a: 1\nb: \"open\nc: 1\n":                       "2: not valid YAML: found unexpected end of stream",
		"a: 1\nb\nc: 1\n":                               "2: not valid YAML: could not find expected ':'",
		"a: 1\nb:\n\tc: 1\n":                            "3: not valid YAML: found character that cannot start any token (indent with spaces",
		"a: 1\nfrom: >=v1.2":                            "2: not valid YAML: did not find expected comment or line break (quote a value",
		"a: 1\nb: *hunter2\nc: 1\n":                     "2: not valid YAML: unknown anchor",
		"a: 1\nb: \x01\nc: 1\n":                         "2: not valid YAML: control characters",
		"a: 1\nb:\u00a01\n":                             "2: has a no-break space",
		"a: 1\n---\n---\nb: 1\n":                        "4: expected one YAML document",
	} {
		_, err := document.ParseOne([]byte(text))
		if got := placed(err); !strings.HasPrefix(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestParseLeavesOutEmptyDocumentsAndSharesAnchors(t *testing.T) {
	roots, err := document.Parse([]byte("---\n# nothing\n---\na: &x 1\n---\nb: *x\n---\n"))
	if err != nil || len(roots) != 2 {
		t.Fatalf("got %d documents, %v", len(roots), err)
	}
	if got := roots[1].Content[1].Alias.Value; got != "1" {
		t.Errorf("the alias stands for %q", got)
	}
}

// nested is a document whose aliases expand to about 9 to the power of depth values.
func nested(depth int) string {
	text := "a0: &a0 [x]\n"
	for i := range depth {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	return text
}

func TestAliasesAreBounded(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		want error
	}{
		"modest":            {nested(3), nil},
		"deep":              {nested(9), document.ErrAliases},
		"within its anchor": {"a: &a [*a]", document.ErrAliases},
		"many documents":    {strings.Repeat(nested(5)+"---\n", 10), document.ErrAliases},
		"in a patch":        {fmt.Sprintf("patches: [{patch: %q}]", nested(9)), document.ErrAliases},
		"in other text":     {fmt.Sprintf("data: %q", nested(9)), nil},
	} {
		t.Run(name, func(t *testing.T) {
			text := []byte(c.text)
			if _, err := document.Parse(text); !errors.Is(err, c.want) {
				t.Errorf("Parse gives %v", err)
			}
			if _, err := document.Convert(text, document.YAML); !errors.Is(err, c.want) {
				t.Errorf("Convert gives %v", err)
			}
			if err := document.CheckAliases(text); !errors.Is(err, c.want) {
				t.Errorf("CheckAliases gives %v", err)
			}
		})
	}
	if err := document.CheckAliases([]byte("rm * && echo: a: b")); err != nil {
		t.Errorf("text that is no YAML gives %v", err)
	}
}
