/* A file under the store's name is always a whole store: a new one is built under another name and
 * then renamed. So an empty or foreign file is damage, never a fresh start. And SQLite is kept from
 * tidying a file that we may refuse, since whoever mends it needs it as it was found.
 *
 * On a full disk an open or a commit gives up some of the spare room beside the store, and tries
 * again: without commits nothing could be released or deleted to make room. */
#include "store/database.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "base/each.h"
#include "base/error.h"
#include "os/file.h"
#include "os/spare.h"
#include "store/sqlite.h"

#define APPLICATION_ID 1651668072 /* "brth" */
#define BUSY_TIMEOUT_MS 5000
/* What the log holds when its checkpoint is due, and some. */
#define LOG_ROOM_BYTES (5 << 18)

/* clang-format off */
static const char create_sql[] =
	"PRAGMA journal_mode = OFF;"
	"PRAGMA synchronous = OFF;"
	"PRAGMA application_id = " G_STRINGIFY(APPLICATION_ID) ";"
	"PRAGMA user_version = " G_STRINGIFY(STORE_FORMAT) ";"
	"CREATE TABLE records (key TEXT PRIMARY KEY, value TEXT NOT NULL,"
	" revision INTEGER NOT NULL) WITHOUT ROWID;"
	"CREATE TABLE counter (revision INTEGER NOT NULL);"
	"INSERT INTO counter VALUES (1);";
/* clang-format on */

/* The tables hold every record decoded, so a large page cache would only hold them twice. */
static const char cache_sql[] = "PRAGMA cache_size = -128;";

static const char settings_sql[] = "PRAGMA journal_mode = WAL;"
				   "PRAGMA synchronous = FULL;"
				   "PRAGMA wal_autocheckpoint = 256;"
				   "PRAGMA journal_size_limit = 2097152;"
				   "PRAGMA secure_delete = ON;";

enum statement {
	STATEMENT_GET,
	STATEMENT_PUT,
	STATEMENT_DELETE,
	STATEMENT_RANGE,
	STATEMENT_COUNT_UP,
	STATEMENT_BEGIN,
	STATEMENT_COMMIT,
	STATEMENT_COUNT,
};

static const char *const statement_sql[STATEMENT_COUNT] = {
	[STATEMENT_GET] = "SELECT revision FROM records WHERE key = ?",
	[STATEMENT_PUT] = "REPLACE INTO records VALUES (?, ?, ?)",
	[STATEMENT_DELETE] = "DELETE FROM records WHERE key = ?",
	[STATEMENT_RANGE] = "SELECT key, value, revision FROM records WHERE key >= ? AND key < ?",
	[STATEMENT_COUNT_UP] = "UPDATE counter SET revision = ?",
	[STATEMENT_BEGIN] = "BEGIN IMMEDIATE",
	[STATEMENT_COMMIT] = "COMMIT",
};

struct database {
	char *path;
	GMutex lock; /* held for a whole read or commit */
	sqlite3 *sqlite;
	sqlite3_stmt *statements[STATEMENT_COUNT];
	int64_t revision;
	int64_t least_revision;
	int64_t format;
	bool writing; /* settings_sql is in force */
	bool log_has_room;
};

static void *error_damaged(GError **error, const char *path, const char *why)
{
	return error_set(error, ERROR_CORRUPT,
			 "the store %s is damaged (%s); it has been left as it is", path, why);
}

static void *error_from_sqlite(GError **error, sqlite3 *sqlite, const char *action,
			       const char *path)
{
	int code = sqlite3_errcode(sqlite) & 0xff;
	if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
		return error_damaged(error, path, sqlite3_errmsg(sqlite));
	if (code == SQLITE_FULL)
		return error_set(error, ERROR_FAILED, "%s %s: the disk is full (%s)", action, path,
				 g_strerror(ENOSPC));

	int system_errno = sqlite3_system_errno(sqlite);
	if ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && system_errno)
		return error_set(error, ERROR_FAILED, "%s %s: %s (%s)", action, path,
				 sqlite3_errmsg(sqlite), g_strerror(system_errno));
	return error_set(error, ERROR_FAILED, "%s %s: %s", action, path, sqlite3_errmsg(sqlite));
}

static bool lacks_room(sqlite3 *sqlite)
{
	int code = sqlite3_errcode(sqlite) & 0xff;
	/* SQLite does not keep the errno of a log's index that cannot grow. */
	return code == SQLITE_FULL || sqlite3_extended_errcode(sqlite) == SQLITE_IOERR_SHMSIZE ||
	       ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) &&
		sqlite3_system_errno(sqlite) == ENOSPC);
}

static bool execute(sqlite3 *sqlite, const char *sql)
{
	return sqlite3_exec(sqlite, sql, NULL, NULL, NULL) == SQLITE_OK;
}

/* SQLite keeps the log's index in a mapped file. On btrfs a write to it needs a new block, so on a
 * full disk it ends in SIGBUS. "unix-excl" keeps the index in memory, and other processes out. */
static const char *choose_vfs(const char *path)
{
	struct statfs disk;
	return statfs(path, &disk) == 0 && disk.f_type == BTRFS_SUPER_MAGIC ? "unix-excl" : NULL;
}

static sqlite3 *connect_to(const char *path, int flags, GError **error)
{
	sqlite3 *sqlite = NULL;
	if (sqlite3_open_v2(path, &sqlite, flags | SQLITE_OPEN_NOMUTEX, choose_vfs(path)) ==
	    SQLITE_OK) {
		sqlite3_busy_timeout(sqlite, BUSY_TIMEOUT_MS);
		return sqlite;
	}
	error_from_sqlite(error, sqlite, "open the store", path);
	sqlite3_close(sqlite);
	return NULL;
}

/*
 * Making a file
 */

static bool path_sync(const char *path, GError **error)
{
	g_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fsync(fd) < 0)
		return error_from_errno(error, "flush %s", path);
	return true;
}

typedef bool fill_fn(const char *draft_path, const char *source_path, GError **error);

static bool rename_to_new(const char *from, const char *to)
{
	if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
		return true;
	/* NFS does not know that flag. */
	return errno == EINVAL && link(from, to) == 0 && unlink(from) == 0;
}

/* The file appears whole or not at all, replaces no other, and only its owner can read it. */
static bool file_build(const char *path, fill_fn *fill, const char *source_path, GError **error)
{
	g_autofree char *directory = g_path_get_dirname(path);
	g_autofree char *draft_path = g_strconcat(path, ".XXXXXX", NULL);
	int fd = g_mkstemp_full(draft_path, O_WRONLY | O_CLOEXEC, 0600);
	if (fd < 0)
		return error_from_errno(error, "create %s", path);
	close(fd);

	bool built = fill(draft_path, source_path, error) && path_sync(draft_path, error);
	if (built && !rename_to_new(draft_path, path))
		built = error_from_errno(error, "create %s", path);
	if (!built)
		unlink(draft_path);
	return built && path_sync(directory, error);
}

static bool fill_empty(const char *draft_path, const char *unused, GError **error)
{
	sqlite3 *sqlite = connect_to(draft_path, SQLITE_OPEN_READWRITE, error);
	if (!sqlite)
		return false;

	bool filled = execute(sqlite, create_sql) ||
		      error_from_sqlite(error, sqlite, "create the store", draft_path);
	sqlite3_close(sqlite);
	return filled;
}

static bool create(const char *path, GError **error)
{
	/* SQLite would replay a lost store's log into the new one. */
	g_autofree char *log_path = g_strconcat(path, "-wal", NULL);
	g_autofree char *aside_path = g_strconcat(log_path, ".orphaned", NULL);
	if (rename(log_path, aside_path) < 0 && errno != ENOENT)
		return error_from_errno(error, "move %s aside", log_path);
	return file_build(path, fill_empty, NULL, error);
}

static bool fill_from(const char *draft_path, const char *source_path, GError **error)
{
	sqlite3 *sqlite = connect_to(source_path, SQLITE_OPEN_READONLY, error);
	if (!sqlite)
		return false;

	char *sql = sqlite3_mprintf("%s VACUUM INTO %Q", cache_sql, draft_path);
	bool filled = execute(sqlite, sql) ||
		      error_from_sqlite(error, sqlite, "copy the store", source_path);
	sqlite3_free(sql);
	sqlite3_close(sqlite);
	return filled;
}

bool sqlite_store_copy(const char *path, const char *copy_path, GError **error)
{
	return file_build(copy_path, fill_from, path, error);
}

/*
 * Opening
 */

/* The first column of the first row, as text. */
static char *query(struct database *database, const char *sql, GError **error)
{
	sqlite3_stmt *statement = NULL;
	int code = sqlite3_prepare_v2(database->sqlite, sql, -1, &statement, NULL);
	if (code == SQLITE_OK)
		code = sqlite3_step(statement);

	char *text = NULL;
	if (code == SQLITE_ROW)
		text = g_strdup((const char *)sqlite3_column_text(statement, 0) ?: "");
	else if (code == SQLITE_DONE || code == SQLITE_ERROR)
		error_damaged(error, database->path, "a part of it is missing");
	else
		error_from_sqlite(error, database->sqlite, "read the store", database->path);
	sqlite3_finalize(statement);
	return text;
}

static bool query_number(struct database *database, const char *sql, int64_t *number,
			 GError **error)
{
	g_autofree char *text = query(database, sql, error);
	if (text)
		*number = g_ascii_strtoll(text, NULL, 10);
	return text;
}

static bool check_format(struct database *database, GError **error)
{
	int64_t application = 0, format = 0;
	if (!query_number(database, "PRAGMA application_id", &application, error) ||
	    !query_number(database, "PRAGMA user_version", &format, error))
		return false;

	if (application != APPLICATION_ID || format < 1)
		return error_damaged(error, database->path, "it is not a berth store");
	if (format > STORE_FORMAT)
		return error_set(error, ERROR_CORRUPT,
				 "the store %s is from a newer release of berth (it has format "
				 "%" G_GINT64_FORMAT
				 ", and this release reads up to %d); it has been left as it is",
				 database->path, format, STORE_FORMAT);
	database->format = format;
	return true;
}

static bool check_integrity(struct database *database, GError **error)
{
	if (!execute(database->sqlite, cache_sql))
		return error_from_sqlite(error, database->sqlite, "read the store", database->path);

	g_autofree char *finding = query(database, "PRAGMA integrity_check(1)", error);
	if (finding && !g_str_equal(finding, "ok"))
		return error_damaged(error, database->path,
				     strrchr(finding, '\n') ? strrchr(finding, '\n') + 1 : finding);
	return finding;
}

static bool prepare(struct database *database, GError **error)
{
	for (size_t i = 0; i < STATEMENT_COUNT; i++) {
		if (sqlite3_prepare_v2(database->sqlite, statement_sql[i], -1,
				       &database->statements[i], NULL) != SQLITE_OK)
			return error_damaged(error, database->path,
					     sqlite3_errmsg(database->sqlite));
	}
	return true;
}

static void keep_log_on_close(struct database *database, bool keep)
{
	sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep, NULL);
}

static off_t file_size_bytes(const char *path, const char *suffix)
{
	g_autofree char *full_path = g_strconcat(path, suffix, NULL);
	struct stat status;
	return stat(full_path, &status) == 0 ? status.st_size : -1;
}

static bool load(struct database *database, GError **error)
{
	const char *path = database->path;
	/* SQLite takes an empty file for a new database, and deletes its log. */
	off_t size_bytes = file_size_bytes(path, "");
	if (size_bytes == 0 || size_bytes == 1)
		return error_damaged(error, path, "the file is empty");

	database->sqlite = connect_to(path, SQLITE_OPEN_READWRITE, error);
	if (!database->sqlite)
		return false;

	keep_log_on_close(database, file_size_bytes(path, "-wal") > 0);
	return check_format(database, error) && check_integrity(database, error) &&
	       query_number(database, "SELECT revision FROM counter", &database->revision, error) &&
	       prepare(database, error);
}

static bool has_no_inode(const char *path)
{
	struct statvfs disk;
	return statvfs(path, &disk) == 0 && disk.f_files > 0 && disk.f_ffree == 0;
}

struct database *database_open(const char *path, GError **error)
{
	if (!sqlite_store_exists(path) && !create(path, error))
		return NULL;

	for (;;) {
		struct database *database = g_new0(struct database, 1);
		database->path = g_strdup(path);
		g_mutex_init(&database->lock);
		g_autoptr(GError) why = NULL;
		if (load(database, &why))
			return database;

		/* A log that cannot be created is reported as one that is not there. */
		bool full =
			database->sqlite && (lacks_room(database->sqlite) || has_no_inode(path));
		database_close(database);
		if (!full || error_is(why, ERROR_CORRUPT) || !spare_give_up(path)) {
			g_propagate_error(error, g_steal_pointer(&why));
			return NULL;
		}
	}
}

bool database_take_spare_room(struct database *database)
{
	g_autofree char *directory = g_path_get_dirname(database->path);
	enum spare_state state = spare_take(directory);
	if (state != SPARE_WHOLE || database->log_has_room)
		return state != SPARE_SHORT;

	/* The log is written over and over, so with blocks of its own most commits need no spare
	 * room. SQLite locks the other two files but not this one, so closing it loses no lock. */
	g_autofree char *log_path = g_strconcat(database->path, "-wal", NULL);
	g_autofd int fd = open(log_path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
	database->log_has_room =
		fd >= 0 &&
		(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, LOG_ROOM_BYTES) == 0 || errno == EOPNOTSUPP);
	return true;
}

void database_close(struct database *database)
{
	for (size_t i = 0; i < STATEMENT_COUNT; i++)
		sqlite3_finalize(database->statements[i]);
	sqlite3_close(database->sqlite);
	g_mutex_clear(&database->lock);
	g_free(database->path);
	g_free(database);
}

/*
 * Reading and writing
 */

static sqlite3_stmt *statement_on(struct database *database, enum statement which, const char *key)
{
	sqlite3_stmt *statement = database->statements[which];
	sqlite3_bind_text(statement, 1, key, -1, SQLITE_STATIC);
	return statement;
}

static bool statement_run(sqlite3_stmt *statement)
{
	sqlite3_step(statement);
	return sqlite3_reset(statement) == SQLITE_OK;
}

bool database_read(struct database *database, const char *prefix, store_entry_fn *fn, void *data,
		   int64_t *revision, GError **error)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&database->lock);
	g_autofree char *end = store_prefix_end(prefix);
	sqlite3_stmt *range = statement_on(database, STATEMENT_RANGE, prefix);
	sqlite3_bind_text(range, 2, end, -1, SQLITE_STATIC);
	while (sqlite3_step(range) == SQLITE_ROW) {
		struct store_entry entry = {
			.key = (const char *)sqlite3_column_text(range, 0),
			.value = (const char *)sqlite3_column_text(range, 1) ?: "",
			.revision = sqlite3_column_int64(range, 2),
		};
		fn(&entry, data);
	}
	*revision = database->revision;
	return sqlite3_reset(range) == SQLITE_OK ||
	       error_from_sqlite(error, database->sqlite, "read the store", database->path);
}

static bool try_compares(struct database *database, struct database_txn *txn)
{
	txn->outcome = TXN_COMMITTED;
	STORE_FOR_EACH_COMPARE(compare, txn->request) {
		sqlite3_stmt *get = statement_on(database, STATEMENT_GET, compare->key);
		int64_t found = sqlite3_step(get) == SQLITE_ROW ? sqlite3_column_int64(get, 0) : 0;
		if (sqlite3_reset(get) != SQLITE_OK)
			return false;
		if (found != compare->revision)
			txn->outcome = TXN_CONFLICT;
	}
	return true;
}

static bool write_one(struct database *database, const struct store_write *write, int64_t revision)
{
	if (!write->value)
		return statement_run(statement_on(database, STATEMENT_DELETE, write->key));

	sqlite3_stmt *put = statement_on(database, STATEMENT_PUT, write->key);
	sqlite3_bind_text(put, 2, write->value, -1, SQLITE_STATIC);
	sqlite3_bind_int64(put, 3, revision);
	return statement_run(put);
}

static bool try_txn(struct database *database, struct database_txn *txn, int64_t *revision)
{
	if (!try_compares(database, txn))
		return false;

	GArray *writes = txn->request->writes;
	if (txn->outcome == TXN_CONFLICT)
		g_array_set_size(writes, 0);
	for (guint i = writes->len; i-- > 0;) {
		if (!write_one(database, &g_array_index(writes, struct store_write, i),
			       *revision + 1))
			return false;
		if (sqlite3_changes(database->sqlite) == 0)
			g_array_remove_index(writes, i);
	}
	if (writes->len > 0)
		++*revision;
	txn->revision = *revision;
	return true;
}

static bool try_all(struct database *database, GPtrArray *txns)
{
	int64_t revision = MAX(database->revision, database->least_revision);
	/* Not sooner: on a file that was restored from a backup, these settings are a write. */
	database->writing = database->writing || execute(database->sqlite, settings_sql);
	if (!database->writing || !statement_run(database->statements[STATEMENT_BEGIN]))
		return false;
	ARRAY_FOR_EACH(struct database_txn, txn, txns) {
		if (!try_txn(database, txn, &revision))
			return false;
	}

	sqlite3_stmt *count_up = database->statements[STATEMENT_COUNT_UP];
	sqlite3_bind_int64(count_up, 1, revision);
	if (revision != database->revision && !statement_run(count_up))
		return false;
	/* With the first commit and no sooner, so that a store that is refused stays as it was. */
	if (database->format < STORE_FORMAT &&
	    !execute(database->sqlite, "PRAGMA user_version = " G_STRINGIFY(STORE_FORMAT)))
		return false;
	if (!statement_run(database->statements[STATEMENT_COMMIT]))
		return false;
	database->format = STORE_FORMAT;
	database->revision = revision;
	return true;
}

static void roll_back(struct database *database)
{
	if (!sqlite3_get_autocommit(database->sqlite))
		execute(database->sqlite, "ROLLBACK");
}

void database_skip_to(struct database *database, int64_t revision)
{
	database->least_revision = revision;
}

bool database_commit(struct database *database, GPtrArray *txns, GError **error)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&database->lock);
	bool in_log = false;
	for (;;) {
		if (try_all(database, txns)) {
			keep_log_on_close(database, false);
			return true;
		}
		/* If only the flush failed, the log holds a whole commit, which a restart would
		 * find unless another has been written over it. */
		in_log = in_log || sqlite3_extended_errcode(database->sqlite) == SQLITE_IOERR_FSYNC;
		if (!lacks_room(database->sqlite) || !spare_give_up(database->path))
			break;
		roll_back(database);
	}

	error_from_sqlite(error, database->sqlite, "write to the store", database->path);
	roll_back(database);
	ARRAY_FOR_EACH(struct database_txn, txn, txns) {
		txn->outcome = in_log ? TXN_UNKNOWN : TXN_FAILED;
		txn->revision = 0;
	}
	return false;
}
