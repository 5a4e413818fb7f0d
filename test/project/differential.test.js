// A server behind Patchbay behaves as if the agent had started it. Each scenario is played directly and through
// `patchbay connect`, with default settings. A test compares one observation of the two runs, and then checks it against
// a known fact, so that two equally broken runs do not pass.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import sqlite3 from "node-sqlite3-wasm";
import { beforeEach, describe, expect, test } from "vitest";
import { playTwice, sqlite } from "../support/differential.js";
import { fixture, namesOf, official, readText, write } from "../support/world.js";

const APP = "home/app";
const SHOP = "home/shop";
const GROUPS = ["global", "project"];

/** A layout in which these projects get the entries from the global file, or each from its own. */
const layoutOf = (group, entries, folders = [APP]) => ({
  global: group === "global" ? entries : {},
  projects: Object.fromEntries(folders.map((folder) => [folder, group === "project" ? entries : null])),
});

const textOf = (result) => result.content[0].text;
const valueOf = (result) => JSON.parse(textOf(result));
const allowedBy = (result) => textOf(result).split("\n").slice(1);
const rootOf = (folder) => ({ uri: `file:///ROOT/${folder}`, name: folder });

function prepareFiles(path) {
  write(path("home/diary.txt"), "private");
  write(path(APP, "note.txt"), "héllo");
}

describe("the filesystem server, for a client whose root is its project", () => {
  const wide = official("filesystem", "${HOME}");
  playTwice(
    { global: { wide, bare: official("filesystem") }, projects: { [APP]: { own: wide } }, prepare: prepareFiles },
    async ({ agent, path }) => {
      const client = await agent(APP, { roots: [APP] });
      const read = (server, file) => client.call(server, "read_text_file", { path: path(file) });
      return {
        tools: await client.tools(),
        globalOutside: await read("wide", "home/diary.txt"),
        projectOutside: await read("own", "home/diary.txt"),
        inside: await read("wide", `${APP}/note.txt`),
        bare: await client.call("bare", "list_allowed_directories"),
      };
    },
  );

  test("lists the same tools", ({ same }) => {
    expect(namesOf(same("tools").wide)).toContain("read_text_file");
  });

  test.for(GROUPS)("denies a file outside the root, though its %s entry names a wider folder", (group, { same }) => {
    expect(same(`${group}Outside`)).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining("Access denied") }],
    });
  });

  test("reads a file inside the root", ({ same }) => {
    expect(textOf(same("inside"))).toBe("héllo");
  });

  test("gets the root if its global entry names no folder", ({ same }) => {
    expect(allowedBy(same("bare"))).toEqual([`/ROOT/${APP}`]);
  });
});

// These entries are global, because the gateway offers a project's entry the workspace in place of missing roots.
describe("the filesystem server, for a client without roots", () => {
  const global = {
    wide: official("filesystem", "${HOME}"),
    dot: official("filesystem", "."),
    named: official("filesystem", "${workspaceFolder}"),
  };
  playTwice({ ...layoutOf("global", global), prepare: prepareFiles }, async ({ agent, path }) => {
    const client = await agent(APP);
    return {
      wide: await client.call("wide", "read_text_file", { path: path("home/diary.txt") }),
      ".": await client.call("dot", "list_allowed_directories"),
      "${workspaceFolder}": await client.call("named", "list_allowed_directories"),
      relative: await client.call("dot", "read_text_file", { path: "note.txt" }),
    };
  });

  test("keeps the wide folder that its entry names", ({ same }) => {
    expect(textOf(same("wide"))).toBe("private");
  });

  test.for([".", "${workspaceFolder}"])("takes %s for the project", (word, { same }) => {
    expect(allowedBy(same(word))).toEqual([`/ROOT/${APP}`]);
  });

  test("finds a relative path in the project", ({ same }) => {
    expect(textOf(same("relative"))).toBe("héllo");
  });
});

describe("the memory server", () => {
  const ada = { name: "Ada", entityType: "person", observations: ["counts"] };
  const memory = { ...official("memory"), env: { MEMORY_FILE_PATH: "${HOME}/memory.jsonl" } };
  playTwice(layoutOf("global", { memory }, [APP, SHOP]), async ({ agent, path }) => {
    const [app, shop] = await Promise.all([agent(APP), agent(SHOP, { roots: [SHOP], asks: true })]);
    const tools = [await app.tools(), await shop.tools()];
    const created = await app.call("memory", "create_entities", { entities: [ada] });
    const [resource] = await shop.resources();
    return {
      tools,
      stored: { created, file: readText(path("home/memory.jsonl")) },
      found: await shop.call("memory", "search_nodes", { query: "counts" }),
      graph: { resource, read: await shop.read("memory", resource.uri) },
      refused: await app.call("memory", "add_observations", { observations: [{ entityName: "Bob", contents: [] }] }),
    };
  });

  test("lists the same tools", ({ same }) => {
    for (const tools of same("tools")) expect(namesOf(tools.memory)).toContain("read_graph");
  });

  test("stores an entity in the file that its entry names", ({ same }) => {
    expect(JSON.parse(same("stored").file)).toMatchObject(ada);
  });

  test("shows one agent what another has stored", ({ same }) => {
    expect(valueOf(same("found")).entities).toEqual([ada]);
  });

  test("offers its graph as a resource", ({ same }) => {
    expect(JSON.parse(same("graph").read.contents[0].text).entities).toEqual([ada]);
  });

  test("reports a failed call in its own words", ({ same }) => {
    expect(same("refused")).toMatchObject({ isError: true, content: [{ text: "Entity with name Bob not found" }] });
  });
});

describe.for([
  ["global", "without"],
  ["global", "with"],
  ["project", "with"],
])("the everything server as a %s entry, for a client %s roots, sampling and elicitation", ([group, having]) => {
  const able = having === "with";
  playTwice(layoutOf(group, { all: official("everything") }), async ({ agent }) => {
    const client = await agent(APP, able ? { roots: [APP], asks: true } : {});
    const call = (name, given) => client.call("all", name, given);
    const tools = await client.tools();
    const resources = await client.resources();
    const transcript = {
      instructions: client.instructions,
      tools,
      resources: { list: resources, first: await client.read("all", resources[0].uri) },
      templates: { list: await client.templates(), filled: await client.read("all", "demo://resource/dynamic/blob/7") },
      prompts: { list: await client.prompts(), filled: await client.prompt("all", "args-prompt", { city: "Oslo" }) },
      completion: await client.complete("all", "completable-prompt", { name: "department", value: "E" }),
      results: [
        await call("echo", { message: "é 😀" }),
        await call("get-annotated-message", { messageType: "error", includeImage: true }),
        await call("get-structured-content", { location: "Chicago" }),
        await call("get-resource-links", { count: 2 }),
        await call("get-resource-reference"),
      ],
      invalid: await call("get-sum", { a: "one" }),
    };
    if (!able) return transcript;
    return {
      ...transcript,
      roots: await call("get-roots-list"),
      sampling: { result: await call("trigger-sampling-request", { prompt: "hi" }), asked: client.asked.splice(0) },
      elicitation: { result: await call("trigger-elicitation-request"), asked: client.asked.splice(0) },
    };
  });

  test("gives the same instructions", ({ same }) => {
    expect(same("instructions").all).toContain("Everything Server");
  });

  test("lists the tools that suit the client's capabilities", ({ same }) => {
    const optional = ["get-roots-list", "trigger-elicitation-request", "trigger-sampling-request"];
    const names = namesOf(same("tools").all);
    expect(names).toContain("echo");
    expect(optional.filter((name) => names.includes(name))).toEqual(able ? optional : []);
  });

  test("serves the same resources", ({ same }) => {
    const { list, first } = same("resources");
    expect(first.contents).toMatchObject([{ uri: list[0].uri }]);
  });

  test("serves the same resource templates", ({ same }) => {
    expect(same("templates").filled.contents[0].blob).toContain("Resource 7");
  });

  test("serves the same prompts", ({ same }) => {
    expect(same("prompts").filled.messages[0].content.text).toContain("Oslo");
  });

  test("completes a prompt's argument", ({ same }) => {
    expect(same("completion").completion.values).toEqual(["Engineering"]);
  });

  test("returns the same results of each content type", ({ same }) => {
    const types = same("results").flatMap(({ content }) => content.map(({ type }) => type));
    expect(new Set(types)).toEqual(new Set(["text", "image", "resource_link", "resource"]));
  });

  test("refuses invalid arguments in its own words", ({ same }) => {
    expect(textOf(same("invalid"))).toContain("Invalid arguments for tool get-sum");
  });

  if (!able) return;

  test("gets the client's roots", ({ same }) => {
    expect(textOf(same("roots"))).toContain(rootOf(APP).uri);
  });

  test("samples the client's model", ({ same }) => {
    expect(textOf(same("sampling").result)).toContain("sampled");
  });

  test("asks the client's user", ({ same }) => {
    expect(JSON.stringify(same("elicitation").result)).toContain("Name: Ada");
  });
});

describe.for(GROUPS)("two agents in one project, with a database as a %s entry", (group) => {
  playTwice(layoutOf(group, { db: sqlite("dev.db") }), async ({ agent }) => {
    const [a, b] = await Promise.all([agent(APP), agent(APP)]);
    const definitions = { tools: await a.tools(), instructions: a.instructions };
    // BEGIN takes no lock until A's first statement, so B can still write.
    const steps = [
      await a.execute("db", "CREATE TABLE notes (author)"),
      await a.execute("db", "BEGIN"),
      await b.execute("db", "INSERT INTO notes VALUES ('B')"),
      await a.execute("db", "INSERT INTO notes VALUES ('A')"),
      await a.execute("db", "ROLLBACK"),
    ];
    const rollback = { steps, rows: await b.query("db", "SELECT * FROM notes") };
    await a.execute("db", "CREATE TEMP TABLE draft AS SELECT 1 AS line");
    const temporary = { a: await a.query("db", "SELECT * FROM draft"), b: await b.query("db", "SELECT * FROM draft") };
    return { definitions, rollback, temporary };
  });

  test("see the server's own definitions", ({ same }) => {
    expect(same("definitions").tools.db).toMatchObject([
      { name: "execute" },
      { name: "query", title: "Query", annotations: { title: "Query", readOnlyHint: true } },
      { name: "whoami" },
    ]);
  });

  test("roll back only their own work", ({ same }) => {
    const { steps, rows } = same("rollback");
    expect(steps.filter(({ isError, error }) => isError || error)).toEqual([]);
    expect(valueOf(rows)).toEqual([{ author: "B" }]);
  });

  test("keep their temporary tables to themselves", ({ same }) => {
    const { a, b } = same("temporary");
    expect(valueOf(a)).toEqual([{ line: 1 }]);
    expect(textOf(b)).toContain("no such table");
  });
});

describe.for(GROUPS)("two projects, with a relative database file in a %s entry", (group) => {
  playTwice(layoutOf(group, { db: sqlite("dev.db") }, [APP, SHOP]), async ({ agent, leave, path, databases }) => {
    const [app, shop] = await Promise.all([APP, SHOP].map((folder) => agent(folder, { roots: [folder] })));
    await app.execute("db", "CREATE TABLE users (name)");
    await shop.execute("db", "CREATE TABLE orders (item)");
    const migrate = (table) => {
      const database = new sqlite3.Database(path(APP, "dev.db"));
      database.exec(`PRAGMA busy_timeout = 10000; CREATE TABLE ${table} AS SELECT 1 AS id`);
      database.close();
    };
    const places = [await app.call("db", "whoami"), await shop.call("db", "whoami")];
    const files = databases();
    const tables = [await app.resources(), await shop.resources()];
    migrate("teams");
    const unlisted = await app.read("db", "sqlite:///dev.db/teams");
    migrate("roles");
    const again = await app.resources();
    await leave();
    migrate("posts");
    const later = await (await agent(APP, { roots: [APP] })).resources();
    return { places, files, tables, unlisted, again, later };
  });

  test("each run the server in their own folder, with their own roots", ({ same }) => {
    expect(same("places").map(valueOf)).toMatchObject(
      [APP, SHOP].map((folder) => ({ cwd: `/ROOT/${folder}`, roots: [rootOf(folder)] })),
    );
  });

  test("each get their own file", ({ same }) => {
    expect(same("files")).toEqual([`${APP}/dev.db`, `${SHOP}/dev.db`]);
  });

  test("each list only their own tables", ({ same }) => {
    expect(same("tables").map(namesOf)).toEqual([["users"], ["orders"]]);
  });

  test("read a table that another process has made since the last list", ({ same }) => {
    expect(same("unlisted").contents).toMatchObject([{ text: '[{"id":1}]' }]);
  });

  test("list the tables that another process has made since the last list", ({ same }) => {
    expect(namesOf(same("again"))).toEqual(["roles", "teams", "users"]);
  });

  test("show a later agent the current tables", ({ same }) => {
    expect(namesOf(same("later"))).toEqual(["posts", "roles", "teams", "users"]);
  });
});

describe.for(GROUPS)("agents with different variables, and a %s entry that names DATABASE_URL", (group) => {
  const db = sqlite(undefined, { env: { DATABASE_URL: "${DATABASE_URL:-fallback.db}" } });
  const appEnv = { DATABASE_URL: "app.db", AWS_PROFILE: "staging", KUBECONFIG: "/kube/staging", VIRTUAL_ENV: "/venv" };
  const shopEnv = { DATABASE_URL: "shop.db", AWS_PROFILE: "production" };
  playTwice(layoutOf(group, { db }, [APP, SHOP]), async ({ agent }) => {
    const whoami = async (folder, env) => (await agent(folder, { env, roots: [folder] })).call("db", "whoami");
    const [app, shop] = await Promise.all([whoami(APP, appEnv), whoami(SHOP, shopEnv)]);
    return { own: [app, shop], unset: await whoami(APP, {}) };
  });

  test("each give the server their own database and account", ({ same }) => {
    expect(same("own").map((result) => valueOf(result).env)).toEqual([appEnv, shopEnv]);
  });

  test("lend none to an agent that has not set them", ({ same }) => {
    expect(valueOf(same("unset")).env).toEqual({ DATABASE_URL: "fallback.db" });
  });
});

describe("in a git repository", () => {
  const hasGit = spawnSync("git", ["--version"]).status === 0;
  const git = (cwd, ...args) =>
    execFileSync("git", ["-c", "user.name=Test", "-c", "user.email=test@example.com", ...args], {
      cwd,
      env: { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" },
      stdio: "pipe",
    });
  const global = { db: sqlite("production.db"), notes: sqlite("notes.db") };
  const whoami = (client, server) => client.call(server, "whoami");

  describe("an agent that starts in a subfolder", () => {
    const DEEP = `${APP}/src/deep`;
    function prepare(path) {
      mkdirSync(path(DEEP), { recursive: true });
      // This marks the top of a repository, also where git is missing.
      if (hasGit) git(path(APP), "init");
      else mkdirSync(path(APP, ".git"));
    }
    playTwice({ global, projects: { [APP]: { db: sqlite("test.db") } }, prepare }, async ({ agent, databases }) => {
      const client = await agent(DEEP, { roots: [DEEP] });
      return { db: await whoami(client, "db"), notes: await whoami(client, "notes"), files: databases() };
    });

    test("reaches the project's database, not its global namesake", ({ same }) => {
      expect(valueOf(same("db"))).toMatchObject({ file: "test.db", cwd: `/ROOT/${APP}` });
    });

    test("runs a global server in the project's folder, with its own root", ({ same }) => {
      expect(valueOf(same("notes"))).toMatchObject({ cwd: `/ROOT/${APP}`, roots: [rootOf(DEEP)] });
    });

    test("leaves files only in the project's folder", ({ same }) => {
      expect(same("files")).toEqual([`${APP}/notes.db`, `${APP}/test.db`]);
    });
  });

  describe("agents in a checkout and in a linked worktree, whose entries differ", () => {
    const LINKED = `${APP}/.worktrees/feature`;
    function prepare(path) {
      mkdirSync(path(APP), { recursive: true });
      git(path(APP), "init");
      git(path(APP), "commit", "--allow-empty", "--message", "Start");
      git(path(APP), "worktree", "add", path(LINKED));
    }
    const projects = { [APP]: { db: sqlite("test.db") }, [LINKED]: { db: sqlite("feature.db") } };
    beforeEach(({ skip }) => skip(!hasGit, "git is not installed"));
    if (hasGit) {
      playTwice({ global, projects, prepare }, async ({ agent }) => {
        const clients = await Promise.all([APP, LINKED].map((folder) => agent(folder, { roots: [folder] })));
        const both = (server) => Promise.all(clients.map((client) => whoami(client, server)));
        return { db: await both("db"), notes: await both("notes") };
      });
    }

    test("each reach the database of their own entry", ({ same }) => {
      expect(same("db").map(valueOf)).toMatchObject([
        { file: "test.db", cwd: `/ROOT/${APP}` },
        { file: "feature.db", cwd: `/ROOT/${LINKED}` },
      ]);
    });

    test("each run a global server in their own folder", ({ same }) => {
      expect(same("notes").map(valueOf)).toMatchObject([{ cwd: `/ROOT/${APP}` }, { cwd: `/ROOT/${LINKED}` }]);
    });
  });
});

describe("servers that each have a `connect --server` of their own", () => {
  const capabilities = { extensions: { "com.acme/jobs": {} }, experimental: { acme: {} } };
  const global = {
    everything: official("everything"),
    files: official("filesystem", "${HOME}"),
    one: fixture({ tag: "one", extra: { capabilities } }),
  };
  const projects = { [APP]: { two: fixture({ tag: "two" }) } };
  playTwice({ global, projects, prepare: prepareFiles, oneByOne: true }, async ({ agent, path }) => {
    const client = await agent(APP, { roots: [APP], asks: true });
    const { everything, files, one } = client.handshakes;
    return {
      handshake: one,
      serverInfo: [everything.serverInfo, files.serverInfo],
      offered: [everything, files].map((each) => Object.keys(each.capabilities).toSorted()),
      instructions: client.instructions,
      tools: await client.tools(),
      prompts: await client.prompts(),
      resources: await client.resources(),
      templates: await client.templates(),
      namesakes: [await client.read("one", "note://one"), await client.read("two", "note://one")],
      missing: await client.read("two", "note://missing"),
      links: await client.call("everything", "get-resource-links", { count: 2 }),
      sampled: await client.call("everything", "trigger-sampling-request", { prompt: "hi" }),
      outside: await client.call("files", "read_text_file", { path: path("home/diary.txt") }),
      unknown: await client.send("one", "acme/raw", { result: { jobs: [1] } }),
      unserved: await client.send("files", "acme/raw", {}),
    };
  });

  test("give their own identities, capabilities and instructions", ({ same }) => {
    expect(same("handshake")).toMatchObject({ serverInfo: { name: "fixture" }, capabilities });
    expect(same("serverInfo")[1].name).toContain("filesystem");
    expect(same("offered")).toEqual([expect.arrayContaining(["tasks"]), ["tools"]]);
    expect(same("instructions").two).toBe("Use two with care.");
  });

  test("list the same definitions, with their own names and titles", ({ same }) => {
    expect(same("tools").files).toContainEqual(
      expect.objectContaining({ name: "read_text_file", title: "Read Text File" }),
    );
    expect(namesOf(same("prompts").two)).toEqual(["greet"]);
    expect(same("resources").filter(({ uri }) => uri === "note://one")).toHaveLength(2);
    expect(same("templates").length).toBeGreaterThan(2);
  });

  test("keep their URIs, also where two have the same", ({ same }) => {
    expect(same("namesakes").map(({ contents }) => contents[0].text)).toEqual(["one note://one", "two note://one"]);
    expect(same("missing").error.code).toBe(-32002);
    expect(same("links").content.at(-1).type).toBe("resource_link");
  });

  test("get the agent's roots and sampling", ({ same }) => {
    expect(textOf(same("outside"))).toContain("Access denied");
    expect(textOf(same("sampled"))).toContain("sampled");
  });

  test("answer a method that the gateway does not know", ({ same }) => {
    expect(same("unknown")).toEqual({ jobs: [1] });
    expect(same("unserved").error.code).toBe(-32601);
  });
});
