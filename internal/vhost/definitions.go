package vhost

// Definitions is topology, users and policies, to be imported together.
type Definitions struct{}
