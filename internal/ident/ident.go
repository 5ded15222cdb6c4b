// Package ident makes identifiers that do not collide. They are not secrets.
package ident

import "math/rand/v2"

const alphabet = "0123456789abcdefghijklmnopqrstuv"

// New returns 24 lower-case letters and digits, which hold 120 random bits.
func New() string {
	var id [24]byte
	var bits uint64
	for i := range id {
		if i%12 == 0 {
			bits = rand.Uint64()
		}
		id[i], bits = alphabet[bits&31], bits>>5
	}
	return string(id[:])
}
