package crd

import (
	"reflect"
	"slices"
)

// Transition is one way in which stored objects meet a new schema: as they read in one version now, they will be held to another's.
type Transition struct{ From, To Version }

// Transitions lists those of an upgrade in which the schema changes. An object is held to the schema of the version that it is
// stored in when it is next read, and to that of the storage version when it is next written.
func Transitions(live, next Definition) []Transition {
	var all []Transition
	add := func(from, to Version) {
		known := slices.ContainsFunc(all, func(t Transition) bool { return t.From.Name == from.Name && t.To.Name == to.Name })
		if from.Served && to.Name != "" && !known && !reflect.DeepEqual(from.schema, to.schema) {
			all = append(all, Transition{from, to})
		}
	}
	storage := next.Storage()
	storageMoves := storage.Name != live.Storage().Name
	for _, name := range live.Stored() {
		from := live.Version(name)
		if !from.Served && !live.converts() {
			from = live.Readable()
		}
		add(from, next.Version(name))
		if storageMoves && !next.converts() {
			add(from, storage)
		}
	}
	// What a webhook makes of an object shows only in a version that is served already.
	if storageMoves && next.converts() {
		add(live.Version(storage.Name), storage)
	}
	return all
}
