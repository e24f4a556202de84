// Package image tests the entry point of the container image, with a stand-in for the binary.
package image
