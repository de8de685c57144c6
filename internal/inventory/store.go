package inventory

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// Store keeps the pages of one component's inventory beside its record. Only the holder of the record's lock writes to it.
type Store interface {
	// Load reads the pages, by their numbers.
	Load(ctx context.Context) (map[int]string, error)
	Save(ctx context.Context, number int, text string) error
	// Peers reads those of the other components.
	Peers(ctx context.Context) (map[steps.Component]map[int]string, error)
}

const (
	infix    = ".inventory-"
	pagesKey = "objects"
)

// ConfigMaps keeps each page in a ConfigMap step-<name>.inventory-<number>.
type ConfigMaps struct {
	Client    *kube.Client
	Namespace string
	Name      steps.Component
	Labels    map[string]string
}

// Load implements [Store].
func (s ConfigMaps) Load(ctx context.Context) (map[int]string, error) {
	all, err := s.list(ctx, kube.InventoryLabel+"="+string(s.Name))
	return pagesOf(all, s.Name), err
}

// Peers implements [Store].
func (s ConfigMaps) Peers(ctx context.Context) (map[steps.Component]map[int]string, error) {
	return s.list(ctx, fmt.Sprintf("%s,%[1]s!=%s", kube.InventoryLabel, s.Name))
}

func (s ConfigMaps) list(ctx context.Context, selector string) (map[steps.Component]map[int]string, error) {
	items, err := s.Client.List(ctx, kube.ConfigMaps(), s.Namespace, selector)
	all := map[steps.Component]map[int]string{}
	for _, item := range items {
		// A copy under another name is a backup.
		name := steps.Component(item.GetLabels()[kube.InventoryLabel])
		if suffix, ours := strings.CutPrefix(item.GetName(), namePrefix(name)); ours {
			addPage(all, name, suffix, kube.Text(item.Object, "data", pagesKey))
		}
	}
	return all, err
}

// pagesOf is never nil, as saving an inventory adds to its pages.
func pagesOf(all map[steps.Component]map[int]string, name steps.Component) map[int]string {
	if all[name] == nil {
		return map[int]string{}
	}
	return all[name]
}

// namePrefix is the name of each of a component's ConfigMaps, without the page's number.
func namePrefix(name steps.Component) string { return "step-" + string(name) + infix }

func addPage(all map[steps.Component]map[int]string, name steps.Component, suffix, text string) {
	if number, err := strconv.Atoi(suffix); err == nil && suffix == strconv.Itoa(number) {
		if all[name] == nil {
			all[name] = map[int]string{}
		}
		all[name][number] = text
	}
}

// Save implements [Store]. It needs the same rights as the record.
func (s ConfigMaps) Save(ctx context.Context, number int, text string) error {
	key := kube.ConfigMaps().Key(s.Namespace, namePrefix(s.Name)+strconv.Itoa(number))
	return kube.OnConflict(func() error {
		page, err := s.Client.Get(ctx, key)
		switch {
		case err != nil:
			return err
		case page == nil:
			page = &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap"}}
			page.SetName(key.Name)
		case page.Object["data"] != nil && page.GetLabels()[kube.InventoryLabel] != string(s.Name):
			return fmt.Errorf("the ConfigMap %s holds something else", key.Name)
		}
		page.SetLabels(labels.Merge(labels.Merge(page.GetLabels(), s.Labels), labels.Set{kube.InventoryLabel: string(s.Name)}))
		page.Object["data"] = map[string]any{pagesKey: text}
		pages := s.Client.Objects(key.Resource, key.Namespace)
		_, err = kube.Call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
			if page.GetResourceVersion() == "" {
				return pages.Create(ctx, page, metav1.CreateOptions{})
			}
			return pages.Update(ctx, page, metav1.UpdateOptions{})
		})
		return err
	})
}

// Files keeps each page in a file <state file>.<name>.inventory-<number>.
type Files struct {
	StateFile string
	Name      steps.Component
}

// Load implements [Store].
func (s Files) Load(context.Context) (map[int]string, error) {
	all, err := s.list()
	return pagesOf(all, s.Name), err
}

// Peers implements [Store].
func (s Files) Peers(context.Context) (map[steps.Component]map[int]string, error) {
	all, err := s.list()
	delete(all, s.Name)
	return all, err
}

func (s Files) list() (map[steps.Component]map[int]string, error) {
	dir := filepath.Dir(s.StateFile)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	all := map[steps.Component]map[int]string{}
	for _, file := range entries {
		rest, beside := strings.CutPrefix(file.Name(), filepath.Base(s.StateFile)+".")
		name, suffix, isPage := strings.Cut(rest, infix)
		if !beside || !isPage {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		addPage(all, steps.Component(name), suffix, string(text))
	}
	return all, nil
}

// Save implements [Store].
func (s Files) Save(_ context.Context, number int, text string) error {
	return renameio.WriteFile(s.StateFile+"."+string(s.Name)+infix+strconv.Itoa(number), []byte(text), 0o644, renameio.WithTempDir(filepath.Dir(s.StateFile)))
}
