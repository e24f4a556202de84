package management

import (
	"net/http"

	"github.com/settmq/settmq/internal/amqp10/convert"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

func (s server) declareQueue(name string) (Response, error) {
	d := session.QueueDeclaration{Name: name, Durable: true}
	err := s.read("queue", form{
		flags: map[string]*bool{"durable": &d.Durable, "exclusive": &d.Exclusive, "auto_delete": &d.AutoDelete}, arguments: &d.Arguments,
	})
	switch {
	case err != nil:
	case name == "":
		err = refuse(http.StatusBadRequest, "declare queue with empty name not allowed")
	default:
		err = checkNotReserved(reply.Queue(s.VHost(), name))
	}
	if err != nil {
		return Response{}, err
	}
	declared, err := s.DeclareQueue(d)
	if err != nil {
		return Response{}, withStatus(err, reply.PreconditionFailed, http.StatusConflict)
	}
	if declared.Created {
		return s.describeQueue(name, http.StatusCreated)
	}
	return s.describeQueue(name, http.StatusOK)
}

func (s server) describeQueue(name string, status int) (Response, error) {
	q, err := s.Nodes().DescribeQueue(name)
	if err != nil {
		return Response{}, refuse(http.StatusNotFound, "%s not found", reply.Queue(s.VHost(), name))
	}
	b, mark := wire10.Start(nil)
	b = appendText(appendText(appendText(b, "name", name), "vhost", s.VHost()), "type", string(q.Type))
	b = wire10.AppendBool(wire10.AppendString(b, "durable"), q.Durable)
	b = wire10.AppendBool(wire10.AppendString(b, "auto_delete"), q.AutoDelete)
	b = wire10.AppendBool(wire10.AppendString(b, "exclusive"), q.Exclusive)
	b = convert.AppendMap(wire10.AppendString(b, "arguments"), q.Arguments)
	b = wire10.AppendUlong(wire10.AppendString(b, "message_count"), uint64(q.Messages))
	b = wire10.AppendUint(wire10.AppendString(b, "consumer_count"), uint32(q.Consumers))
	b, replicas := wire10.Start(wire10.AppendString(appendText(b, "leader", s.node), "replicas"))
	b = wire10.EndArray(wire10.AppendString(b, s.node), replicas, wire10.String)
	return Response{status, wire10.Encoded(wire10.EndMap(b, mark))}, nil
}

// counted answers a purge or a delete.
func counted(messages int, err error) (Response, error) {
	b, mark := wire10.Start(nil)
	b = wire10.AppendUlong(wire10.AppendString(b, "message_count"), uint64(messages))
	return Response{http.StatusOK, wire10.Encoded(wire10.EndMap(b, mark))}, err
}
