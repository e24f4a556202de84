package node

// Version is the release that this source is, or follows. "settmq version" adds
// the commit that a binary was built from.
const Version = "0.2.0"
