// Package loopimage gives a test a filesystem whose power it can cut. It needs Linux and root.
package loopimage
