// Package project has only tests, of the repository as a whole: that its manual
// is true to its code, and that its packages import what they should.
package project
