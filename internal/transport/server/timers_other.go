//go:build !linux

package server

// RelaxTimers is for Linux alone.
func RelaxTimers() {}
