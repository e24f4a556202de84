package backup

const Magic = magic
