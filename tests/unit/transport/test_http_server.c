#include "support/peer.h"

#include <signal.h>
#include <sys/resource.h>

#include "base/json.h"
#include "http/server.h"
#include "os/file.h"
#include "os/socket.h"

#define BODY_LIMIT (64 << 10)

struct bench {
	struct loop *loop;
	char *directory;
	char *path;
	struct http_server *server;
	GPtrArray *peers;
	GQueue held;
	unsigned int hangups;
};

static void echo(struct http_request *request, void *data)
{
	http_reply_json(request, 200,
			json_pack("{s:s*, s:o, s:s*, s:s}", "name", http_param(request, "name"),
				  "query", json_from_strmap(http_query_map(request)), "tag",
				  http_header(request, "X-Tag"), "body", http_body(request, NULL)));
}

static void count_hangup(void *data)
{
	((struct bench *)data)->hangups++;
}

static void hold(struct http_request *request, void *data)
{
	struct bench *bench = data;
	g_queue_push_tail(&bench->held, request);
	http_on_hangup(request, count_hangup, bench);
}

static bool admit(struct http_request *request, void *data)
{
	if (!http_header(request, "stranger"))
		return true;
	http_refuse(request, 403, "not you");
	return false;
}

static json_t *shape(int status, const char *message, void *data)
{
	return json_pack("{s:i, s:s}", "shaped", status, "why", message);
}

static void serve(struct bench *bench, struct http_server_options options)
{
	options.max_body_bytes = BODY_LIMIT;
	options.admit = admit;
	options.shape_error = shape;
	http_server_free(bench->server);
	bench->server =
		http_server_new(bench->loop, socket_listen(bench->path, 0600, NULL), &options);
	http_server_route(bench->server, "GET", "/things/{name}", echo, bench);
	http_server_route(bench->server, "PATCH", "/things/{name}", echo, bench);
	http_server_route(bench->server, "GET", "/held", hold, bench);
	http_server_route(bench->server, "DELETE", "/held", hold, bench);
}

static int set_up(void **state)
{
	struct bench *bench = *state = g_new0(struct bench, 1);
	bench->loop = loop_new();
	bench->directory = scratch_new();
	bench->path = g_build_filename(bench->directory, "http.sock", NULL);
	bench->peers = g_ptr_array_new_with_free_func((GDestroyNotify)peer_free);
	serve(bench, (struct http_server_options){0});
	return 0;
}

static int tear_down(void **state)
{
	struct bench *bench = *state;
	http_server_free(bench->server);
	while (bench->held.head)
		http_refuse(g_queue_pop_head(&bench->held), 503, "stopping");
	g_ptr_array_unref(bench->peers);
	loop_free(bench->loop);
	scratch_free(bench->directory);
	g_free(bench->path);
	g_free(bench);
	return 0;
}

static struct peer *client(struct bench *bench, const char *text)
{
	struct peer *peer = peer_connect(bench->loop, bench->path);
	g_ptr_array_add(bench->peers, peer);
	assert_true(peer_say(peer, text));
	return peer;
}

static void expect(struct peer *peer, const char *status, const char *body_part)
{
	g_autofree char *head = peer_take_through(peer, "\r\n\r\n");
	g_autofree char *body = peer_take_through(peer, "\n");
	assert_contains(head, status);
	assert_contains(head, "Content-Type: application/json");
	assert_contains(body, body_part);
}

static void expect_service(struct bench *bench)
{
	expect(client(bench, "GET /things/a HTTP/1.1\r\n\r\n"), " 200 ", "\"name\":\"a\"");
}

static struct http_request *held_request(struct bench *bench, struct peer **peer)
{
	*peer = client(bench, "GET /held HTTP/1.1\r\n\r\n");
	run_until(bench->loop, bench->held.length > 0);
	return g_queue_pop_head(&bench->held);
}

static void a_handler_gets_the_request_decoded(void **state)
{
	expect(client(*state, "PATCH /things/a%2Fb+c?flag&x=1+%262 HTTP/1.1\r\nx-tag: t\r\n"
			      "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"),
	       " 200 ",
	       "{\"name\":\"a/b+c\",\"query\":{\"flag\":\"\",\"x\":\"1 &2\"},\"tag\":\"t\","
	       "\"body\":\"hi\"}");
}

static void every_refusal_has_the_owners_shape(void **state)
{
	g_autofree char *padding = g_strnfill(HTTP_MAX_HEADER_BYTES, 'x');
	g_autofree char *fat = g_strdup_printf("GET /things/a HTTP/1.1\r\nA: %s\r\n\r\n", padding);
	const char *cases[][3] = {
		{"GET /things HTTP/1.1\r\n\r\n", "404", "there is nothing at /things"},
		{"GET /things/ HTTP/1.1\r\n\r\n", "404", "nothing"},
		{"GET /things/a/b HTTP/1.1\r\n\r\n", "404", "nothing"},
		{"PUT /things/a HTTP/1.1\r\n\r\n", "405", "takes GET, PATCH, not PUT"},
		{"GET /things/a%00b HTTP/1.1\r\n\r\n", "400", "%-escape"},
		{"GET /things/a?b=%00 HTTP/1.1\r\n\r\n", "400", "%-escape"},
		{"GET /things/a?b=%ff HTTP/1.1\r\n\r\n", "400", "UTF-8"},
		{"GET /nowhere HTTP/1.1\r\nStranger: yes\r\n\r\n", "403", "not you"},
		{"BREW /things/a HTTP/1.1\r\n\r\n", "501", "method is not supported"},
		{"\x16\x03\x01 hello\r\n\r\n", "400", "not valid HTTP"},
		{"PATCH /things/a HTTP/1.1\r\nContent-Length: -1\r\n\r\n", "400", "not valid"},
		{fat, "400", "limit of 32KiB"},
		{"PATCH /things/a HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", "413",
		 "limit of 64KiB"},
		{"PATCH /things/a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nfffff\r\n", "413",
		 "limit of 64KiB"},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *shaped = g_strdup_printf("{\"shaped\":%s,", cases[i][1]);
		struct peer *peer = client(*state, cases[i][0]);
		g_autofree char *reply = peer_take_through(peer, "}\n");
		assert_memory_equal(reply + strlen("HTTP/1.1 "), cases[i][1], 3);
		assert_contains(reply, shaped);
		assert_contains(reply, cases[i][2]);
	}
}

static void a_client_can_finish_sending_a_body_that_is_refused(void **state)
{
	g_autofree char *body = g_strnfill(1000000, 'x');
	struct peer *peer =
		client(*state, "PATCH /things/a HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n");
	assert_true(peer_say(peer, body));
	expect(peer, " 413 ", "over the limit");
}

static void an_endless_chunk_size_is_cut_off(void **state)
{
	g_autofree char *zeros = g_strnfill(2 << 20, '0');
	struct peer *peer =
		client(*state, "PATCH /things/a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");
	peer_say(peer, zeros);
	expect(peer, " 503 ", "too much is buffered");
}

static void expect_continue_is_honoured(void **state)
{
	struct peer *peer = client(*state, "PATCH /things/a HTTP/1.1\r\nContent-Length: 2\r\n"
					   "Expect: 100-continue\r\n\r\n");
	g_free(peer_take_through(peer, "100 Continue\r\n\r\n"));
	peer_say(peer, "ok");
	expect(peer, " 200 ", "\"body\":\"ok\"");
}

static void a_request_sent_ahead_waits_for_the_deferred_reply(void **state)
{
	struct bench *bench = *state;
	struct peer *peer;
	struct http_request *request = held_request(bench, &peer);
	peer_say(peer, "GET /things/second HTTP/1.1\r\n\r\n");
	expect_service(bench);
	assert_int_equal(peer_poll(peer), 0);

	http_reply_json(request, 201, json_string("first"));
	expect(peer, " 201 ", "first");
	expect(peer, " 200 ", "second");
	assert_int_equal(bench->hangups, 0);
}

static void a_client_that_closes_its_sending_half_gets_a_prompt_reply(void **state)
{
	struct peer *peer = client(*state, "GET /things/a HTTP/1.0\r\n\r\n");
	shutdown(peer->fd, SHUT_WR);
	expect(peer, " 200 ", "\"name\":\"a\"");
}

static void the_handler_hears_of_a_hangup_and_still_owns_the_request(void **state)
{
	struct bench *bench = *state;
	struct peer *peer;
	struct http_request *request = held_request(bench, &peer);
	assert_int_equal(http_peer(request)->pid, getpid());
	assert_true(http_peer_in_group(request, getegid()));
	assert_false(http_peer_in_group(request, 54321));

	g_ptr_array_remove(bench->peers, peer);
	run_until(bench->loop, bench->hangups == 1);
	assert_true(http_has_hung_up(request));
	assert_string_equal(http_path(request), "/held");
	http_reply_json(request, 200, json_object());
}

static void freeing_the_server_sends_what_is_ready_and_hangs_up_on_the_rest(void **state)
{
	struct bench *bench = *state;
	struct peer *answered, *abandoned;
	struct http_request *request = held_request(bench, &abandoned);
	http_refuse(held_request(bench, &answered), 503, "stopping");
	g_clear_pointer(&bench->server, http_server_free);
	loop_settle(bench->loop);
	assert_int_equal(bench->hangups, 1);
	http_stream_end(request);
	expect(answered, " 503 ", "stopping");
	peer_await_close(abandoned);
}

static void a_quiet_stream_outlasts_the_servers_timeout_without_wakeups(void **state)
{
	struct bench *bench = *state;
	struct peer *peer;
	serve(bench, (struct http_server_options){.timeout_ms = 200});
	struct http_request *request = held_request(bench, &peer);
	http_stream_begin(request, "application/json");
	http_stream_json(request, json_integer(1));
	g_free(peer_take_through(peer, "\r\n\r\n2\r\n1\n\r\n"));
	assert_int_equal(count_turns(bench->loop, 400), 1);

	http_stream_json(request, json_integer(2));
	http_stream_end(request);
	g_free(peer_take_through(peer, "2\r\n2\n\r\n0\r\n\r\n"));
}

static void a_stream_that_is_never_read_is_dropped_and_does_not_look_complete(void **state)
{
	struct bench *bench = *state;
	g_autofree char *line = g_strnfill(64 << 10, 'x');
	struct peer *peer;
	struct http_request *request = held_request(bench, &peer);
	http_stream_begin(request, "application/json");
	for (size_t sent = 0; !bench->hangups; sent += strlen(line)) {
		assert_true(sent < 2 * HTTP_MAX_STREAM_BACKLOG_BYTES);
		http_stream_json(request, json_string(line));
		run_briefly(bench->loop);
	}
	http_stream_end(request);
	peer_await_close(peer);
	assert_false(g_str_has_suffix(peer->heard->str, "0\r\n\r\n"));
	expect_service(bench);
}

static void unread_replies_share_one_limit_which_a_lone_one_may_pass(void **state)
{
	struct bench *bench = *state;
	size_t size_bytes = HTTP_MAX_BUFFERED_BYTES + (1 << 20);
	g_autofree char *body = g_strnfill(size_bytes, 'x');
	struct peer *lazy, *eager;
	http_reply(held_request(bench, &lazy), 200, "text/plain", body, size_bytes / 2);
	http_reply(held_request(bench, &eager), 200, "text/plain", body, size_bytes);
	run_until(bench->loop, peer_poll(eager) > size_bytes);
	peer_await_close(lazy);
	assert_true(lazy->heard->len < size_bytes / 2);
}

static void a_client_that_stops_reading_is_dropped(void **state)
{
	struct bench *bench = *state;
	g_autofree char *line = g_strnfill(1 << 20, 'x');
	struct peer *peer;
	serve(bench, (struct http_server_options){.timeout_ms = 200});
	struct http_request *request = held_request(bench, &peer);
	http_stream_begin(request, "application/json");
	http_stream_json(request, json_string(line));
	run_until(bench->loop, bench->hangups == 1);
	http_stream_end(request);
}

static void trickling_bytes_buys_no_time(void **state)
{
	struct bench *bench = *state;
	serve(bench, (struct http_server_options){.timeout_ms = 200});
	struct peer *slow = client(bench, "GET /things/a HTTP/1.1\r\nX-Tag: ");
	run_until(bench->loop,
		  count_turns(bench->loop, 20) && peer_say(slow, "x") && peer_poll(slow));
	expect(slow, " 408 ", "did not arrive within 200ms");
}

static void idle_clients_make_way_and_busy_ones_do_not(void **state)
{
	struct bench *bench = *state;
	struct peer *busy[2];
	serve(bench, (struct http_server_options){.max_connections = 2});
	struct http_request *first = held_request(bench, &busy[0]);
	struct peer *idle = client(bench, "GET /thi");
	struct http_request *second = held_request(bench, &busy[1]);
	expect(idle, " 503 ", "too many connections: the limit is 2");
	expect(client(bench, "GET /things/a HTTP/1.1\r\n\r\n"), " 503 ", "too many connections");

	http_reply_json(first, 200, json_string("one"));
	http_reply_json(second, 200, json_string("two"));
	expect(busy[0], " 200 ", "one");
	expect(busy[1], " 200 ", "two");
	expect_service(bench);
}

static void without_descriptors_it_neither_spins_nor_gives_up(void **state)
{
	struct bench *bench = *state;
	struct peer *waiting = client(bench, "GET /things/a HTTP/1.1\r\n\r\n");
	struct rlimit before;
	getrlimit(RLIMIT_NOFILE, &before);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, before.rlim_max});
	unsigned int turns = count_turns(bench->loop, 250);
	setrlimit(RLIMIT_NOFILE, &before);

	assert_in_range(turns, 1, 10);
	assert_int_equal(peer_poll(waiting), 0);
	expect(waiting, " 200 ", "\"name\":\"a\"");
}

static void without_descriptors_an_idle_client_gives_up_its_own(void **state)
{
	struct bench *bench = *state;
	struct peer *idle = client(bench, "GET /things/idle HTTP/1.1\r\n\r\n");
	expect(idle, " 200 ", "idle");
	struct peer *waiting = client(bench, "GET /things/a HTTP/1.1\r\n\r\n");
	int lowest_free = dup(STDERR_FILENO);
	close(lowest_free);

	struct rlimit before;
	getrlimit(RLIMIT_NOFILE, &before);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free, before.rlim_max});
	run_until(bench->loop, peer_poll(waiting) > 0);
	setrlimit(RLIMIT_NOFILE, &before);
	expect(waiting, " 200 ", "\"name\":\"a\"");
	peer_await_close(idle);
}

static void tcp_addresses_are_checked(void **state)
{
	GError *error = NULL;
	int port = 0;
	g_autofd int fd = http_listen_tcp("127.0.0.1:0", &port, NULL);
	g_autofree char *taken = g_strdup_printf("127.0.0.1:%d", port);
	assert_true(fd >= 0 && port > 0);
	assert_int_equal(http_listen_tcp(taken, NULL, &error), -1);
	assert_contains(error->message, "Address already in use");
	g_clear_error(&error);

	const char *malformed[] = {"", "9100", ":9100", "localhost:1", "127.0.0.1:70000", "[]:1"};
	for (size_t i = 0; i < G_N_ELEMENTS(malformed); i++) {
		assert_int_equal(http_listen_tcp(malformed[i], NULL, &error), -1);
		assert_error(error, ERROR_INVALID, "is not an IP address and a port");
	}
}

static void a_question_passes_a_flood_of_changes_which_keep_their_order(void **state)
{
	struct bench *bench = *state;
	const unsigned int count = 100;
	for (unsigned int i = 0; i < count; i++) {
		struct peer *peer = peer_connect(bench->loop, bench->path);
		g_ptr_array_add(bench->peers, peer);
		g_autofree char *text =
			g_strdup_printf("DELETE /held HTTP/1.1\r\nX-Tag: %u\r\n\r\n", i);
		assert_int_equal(write(peer->fd, text, strlen(text)), strlen(text));
	}
	expect(client(bench, "GET /things/a HTTP/1.1\r\n\r\n"), "200", "\"a\"");
	assert_in_range(bench->held.length, 1, count / 2);

	/* While it waits, one client sends more, and another leaves. */
	assert_true(peer_say(bench->peers->pdata[count - 2], "GET /things/b HTTP/1.1\r\n\r\n"));
	g_ptr_array_remove_index(bench->peers, count - 1);
	while (bench->hangups == 0)
		loop_turn(bench->loop);
	assert_int_equal(bench->held.length, count);
	for (unsigned int i = 0; i < count; i++)
		assert_int_equal(
			strtol(http_header(g_queue_peek_nth(&bench->held, i), "X-Tag"), NULL, 10),
			i);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_handler_gets_the_request_decoded),
		TEST(every_refusal_has_the_owners_shape),
		TEST(a_client_can_finish_sending_a_body_that_is_refused),
		TEST(an_endless_chunk_size_is_cut_off),
		TEST(expect_continue_is_honoured),
		TEST(a_request_sent_ahead_waits_for_the_deferred_reply),
		TEST(a_client_that_closes_its_sending_half_gets_a_prompt_reply),
		TEST(the_handler_hears_of_a_hangup_and_still_owns_the_request),
		TEST(freeing_the_server_sends_what_is_ready_and_hangs_up_on_the_rest),
		TEST(a_quiet_stream_outlasts_the_servers_timeout_without_wakeups),
		TEST(a_stream_that_is_never_read_is_dropped_and_does_not_look_complete),
		TEST(unread_replies_share_one_limit_which_a_lone_one_may_pass),
		TEST(a_client_that_stops_reading_is_dropped),
		TEST(trickling_bytes_buys_no_time),
		TEST(idle_clients_make_way_and_busy_ones_do_not),
		TEST(without_descriptors_it_neither_spins_nor_gives_up),
		TEST(without_descriptors_an_idle_client_gives_up_its_own),
		TEST(tcp_addresses_are_checked),
		TEST(a_question_passes_a_flood_of_changes_which_keep_their_order),
	};
	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
