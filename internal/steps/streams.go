package steps

import (
	"strings"

	"github.com/step-upgrade/step/internal/steps/document"
)

// Document is one document of a source, as JSON.
type Document struct {
	JSON []byte
	Line int // 0 in a source that was built
}

// Documents splits a source. With an error, which has a problem for each bad document, it still returns the others.
func (s Source) Documents() ([]Document, error) {
	converted, err := document.Convert(s.Text, s.format())
	if err != nil {
		return nil, problemIn(s.Path, err)
	}
	var documents []Document
	var problems Problems
	for _, c := range converted {
		// YAML would let the later keys win, and the earlier object vanish.
		if c.SecondKind > 0 && !s.Rendered {
			problems.Addf(s.Path, c.SecondKind, `a second "kind" in one document; is a "---" missing above it?`)
		}
		switch {
		case c.Err != nil:
			problems.Add(problemIn(s.Path, c.Err))
		case s.Built:
			documents = append(documents, Document{JSON: c.JSON})
		default:
			documents = append(documents, Document{JSON: c.JSON, Line: c.Line})
		}
	}
	return documents, problems.Err()
}

func (s Source) format() document.Format {
	if !s.Rendered && strings.HasSuffix(strings.ToLower(s.Path), ".json") {
		return document.JSON
	}
	return document.YAML
}
