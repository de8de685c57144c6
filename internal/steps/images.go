package steps

import (
	"strings"

	"github.com/step-upgrade/step/internal/image"
)

// This file has what a tree says about its images.

func imageRules(rules *image.Rules) shape {
	return object(map[string]shape{
		"extra": list(func() shape {
			return scalar(func(text string) error {
				ref, err := image.Parse(text)
				if err == nil {
					rules.Extra = append(rules.Extra, ref)
				}
				return err
			})
		}).about("Images that step does not find by itself, such as those that scripts start."),
		"ignore": list(func() shape {
			return scalar(func(text string) error {
				pattern, err := image.ParsePattern(text)
				if err == nil {
					rules.Ignore = append(rules.Ignore, pattern)
				}
				return err
			})
		}).about("What is neither listed nor moved to a registry. * stands for any text."),
	}).about("Corrections to the list of images.")
}

func (s *Settings) setRegistry(text string) (err error) {
	if strings.TrimSpace(text) != "" {
		s.Registry, err = image.ParseRegistry(text)
	}
	return err
}

// ImageRules are those of the settings and of the release.
func (r *Release) ImageRules() image.Rules { return r.settings.images.With(r.images) }

// Relocate moves the images that an object of a step names, and reports whether that has changed it.
func (r *Release) Relocate(step Step, facts Facts, object map[string]any) bool {
	return facts.ImagesOf(step) != nil && facts.ImagesOf(step).Apply(object, r.Home(step).ImageRules())
}
