import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.GetResponse;
import com.rabbitmq.client.ShutdownSignalException;
import java.io.IOException;
import java.math.BigDecimal;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** The Java client: field types, confirms, prefetch, transactions, and the errors Spring AMQP matches. */
public class JavaJob {
    static final int PATIENCE_MILLIS = 20_000;

    public static void main(String[] args) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setUri(System.getenv("AMQP_URL"));
        factory.setAutomaticRecoveryEnabled(false);
        factory.setChannelRpcTimeout(PATIENCE_MILLIS);
        try (Connection connection = factory.newConnection()) {
            run(connection, System.getenv("JOB_NAME"));
        }
        System.out.println("ok");
    }

    static void run(Connection connection, String name) throws Exception {
        Channel channel = connection.createChannel();
        channel.exchangeDeclare(name, "topic", false, true, null);
        channel.queueDeclare(name, false, true, false, Map.of("x-message-ttl", 600_000));
        channel.queueDeclare(name, false, true, false, Map.of("x-message-ttl", 600_000L));
        channel.queueBind(name, name, "a.*.c.#");

        Map<String, Object> headers = Map.of(
            "byte", (byte) -1, "short", (short) -2, "int", -3, "long", -4L, "float", 0.5f, "double", 0.25,
            "decimal", new BigDecimal("1.25"), "date", new Date(1_600_000_000_000L), "list", List.of(1, true));
        AMQP.BasicProperties properties = new AMQP.BasicProperties.Builder().headers(headers).deliveryMode(2).build();
        channel.confirmSelect();
        for (int n = 0; n < 100; n++) {
            channel.basicPublish(name, "a.b.c", properties, new byte[] {(byte) n});
        }
        channel.waitForConfirmsOrDie(PATIENCE_MILLIS);

        Channel tx = connection.createChannel();
        tx.txSelect();
        GetResponse first = tx.basicGet(name, false);
        check("headers", first.getProps().getHeaders(), headers);
        check("messages left", first.getMessageCount(), 99);
        tx.basicAck(first.getEnvelope().getDeliveryTag(), false);
        tx.basicPublish("", name, null, new byte[] {100});
        tx.txCommit();
        tx.close();

        BlockingQueue<Delivery> inbox = new LinkedBlockingQueue<>();
        channel.basicQos(10);
        channel.basicConsume(name, false, "", false, true, null, (tag, delivery) -> inbox.add(delivery), tag -> { });
        for (int n = 1; n <= 100; n++) {
            Delivery delivery = Objects.requireNonNull(inbox.poll(PATIENCE_MILLIS, TimeUnit.MILLISECONDS), "a delivery");
            check("body", (int) delivery.getBody()[0], n);
            if (n % 10 == 0) {
                check("held back by prefetch", channel.messageCount(name), 100L - n);
                channel.basicAck(delivery.getEnvelope().getDeliveryTag(), true);
            }
        }

        check("missing queue", refusal(connection, c -> c.queueDeclarePassive(name + ".missing")), "404 50/10");
        check("other type", refusal(connection, c -> c.exchangeDeclare(name, "fanout")), "406 40/10");
        check("second consumer", refusal(connection, c -> c.basicConsume(name, (tag, delivery) -> { }, tag -> { })), "403 60/20");
    }

    interface Call {
        void on(Channel channel) throws IOException;
    }

    static String refusal(Connection connection, Call call) {
        try {
            call.on(connection.createChannel());
            return "accepted";
        } catch (IOException e) {
            AMQP.Channel.Close close = (AMQP.Channel.Close) ((ShutdownSignalException) e.getCause()).getReason();
            return close.getReplyCode() + " " + close.getClassId() + "/" + close.getMethodId();
        }
    }

    static void check(String what, Object got, Object want) {
        if (!want.equals(got)) {
            throw new AssertionError(what + ": got " + got + ", want " + want);
        }
    }
}
