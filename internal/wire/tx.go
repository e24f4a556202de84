package wire

// The methods of class tx.
const (
	IDTxSelect     MethodID = 90<<16 | 10
	IDTxSelectOk   MethodID = 90<<16 | 11
	IDTxCommit     MethodID = 90<<16 | 20
	IDTxCommitOk   MethodID = 90<<16 | 21
	IDTxRollback   MethodID = 90<<16 | 30
	IDTxRollbackOk MethodID = 90<<16 | 31
)

// TxSelect makes a channel transactional.
type TxSelect struct{}

func (*TxSelect) ID() MethodID  { return IDTxSelect }
func (*TxSelect) fields(*codec) {}

// TxSelectOk answers TxSelect.
type TxSelectOk struct{}

func (*TxSelectOk) ID() MethodID  { return IDTxSelectOk }
func (*TxSelectOk) fields(*codec) {}

// TxCommit applies a transaction's publishes and acks.
type TxCommit struct{}

func (*TxCommit) ID() MethodID  { return IDTxCommit }
func (*TxCommit) fields(*codec) {}

// TxCommitOk answers TxCommit.
type TxCommitOk struct{}

func (*TxCommitOk) ID() MethodID  { return IDTxCommitOk }
func (*TxCommitOk) fields(*codec) {}

// TxRollback drops a transaction's publishes and acks.
type TxRollback struct{}

func (*TxRollback) ID() MethodID  { return IDTxRollback }
func (*TxRollback) fields(*codec) {}

// TxRollbackOk answers TxRollback.
type TxRollbackOk struct{}

func (*TxRollbackOk) ID() MethodID  { return IDTxRollbackOk }
func (*TxRollbackOk) fields(*codec) {}
