// Package heap spares the program the garbage collections of its start. It is imported only for that effect.
//
// Our libraries allocate some megabytes as they are initialised, and the collector would run several times before main does.
// This package imports nothing, so Go initialises it before those.
package heap

// reserve counts as live memory, so each collection comes later. It is never touched, but as much more garbage can build up.
var reserve = make([]byte, 10<<20) //nolint:unused // Being there is its use.
