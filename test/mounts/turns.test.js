// What happens between the steps of work that takes many turns of the event loop.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { listResult } from "../../src/mounts/lists.ts";
import { ToolFilter } from "../../src/mounts/policy/tool-filter.ts";
import { Json } from "../../src/protocol/json/json.ts";
import { serveShared } from "../../src/server/methods.ts";
import { digest } from "../../src/util/hash.ts";
import { atOnce } from "../../src/util/turns.ts";
import { core, entry, openCore, requestFor, START_MS } from "../support/core/core.js";
import { cleanUp } from "../support/setup.js";
import { namesOf, scratch, workspace, write } from "../support/world.js";

const range = (count, stem) => Array.from({ length: count }, (_, index) => stem + index);
const mountsOf = ({ mountSet }) => [...mountSet.mounts.keys()];
const listing = ({ view }) => listResult(view, { kind: "tools", filter: ToolFilter.NONE, edits: () => [] });
const toolsIn = (steps) => namesOf(atOnce(steps).value.tools);

function listenerOf(session) {
  const heard = [];
  const listener = { filter: ToolFilter.NONE, heard, notify: (method) => heard.push(method), close() {} };
  session.clients.listen(listener);
  return listener;
}

function send(bay, session, method, params = {}) {
  const request = requestFor(session);
  serveShared(bay.mounts, session, method, Json.of(params), request);
  return request;
}

describe("while sessions have yet to be reconciled", () => {
  test("a call does not reach a server that was removed, and every client is told", async () => {
    const bay = await core({ s: entry({ scope: "shared" }) });
    const [caller, other] = [bay.session("a"), bay.session("b")];
    const { heard } = listenerOf(other);
    bay.clock.busy(() => bay.edit({}));
    expect(mountsOf(caller)).toEqual(["global:s"]);
    const request = bay.call("s", "one", caller.mountSet);
    await bay.clock.advance(1000);
    expect({ outcomes: request.outcomes, heard }).toEqual({
      outcomes: ["unknown_tool"],
      heard: ["notifications/tools/list_changed"],
    });
  });

  test("a call through search mode does not reach a server that was switched off while its arguments were checked", async () => {
    const bay = await core({ s: entry({ scope: "shared" }) });
    const session = bay.session("a");
    const call = (tag) =>
      send(bay, session, "tools/call", { name: "patchbay__call", arguments: { name: "s__work", arguments: { tag } } });
    call("before");
    while (!bay.servers.at(-1).received.length) await bay.clock.advance(START_MS);
    bay.servers.at(-1).answer("before");
    await bay.clock.advance();
    call("after");
    void bay.clock.busy(() => bay.mounts.permissions.toggle({ is: "everyone" }, { server: "s" }, false));
    await bay.clock.advance();
    expect(bay.servers.flatMap(({ received }) => received)).toEqual(["before"]);
  });

  test("a client that has listed between a change and its undoing is told", async () => {
    const bay = await core({ s: entry({ scope: "shared" }), t: entry({ scope: "shared" }) });
    const session = bay.session("a");
    await bay.clock.advance();
    const { heard } = listenerOf(session);
    const toggle = (enabled) => bay.mounts.permissions.toggle({ is: "session", session }, { server: "s" }, enabled);
    void toggle(false);
    expect(namesOf(send(bay, session, "tools/list").outcomes[0].tools)).not.toContain("s__work");
    void toggle(true);
    await bay.clock.advance();
    expect(heard).toContain("notifications/tools/list_changed");
  });

  test("a subscriber hears nothing more from a server that was switched off", async () => {
    const bay = await core({ s: entry({ scope: "shared" }, { TEMPLATE: "db://rows/{id}" }) });
    const session = bay.session("a");
    const listener = listenerOf(session);
    await Promise.all([session.subscriptions.subscribe(listener, "db://rows/1"), bay.clock.advance(START_MS)]);
    const update = () => bay.servers.at(-1).notify("notifications/resources/updated", { uri: "db://rows/1" });
    update();
    void bay.clock.busy(() => bay.mounts.permissions.toggle({ is: "session", session }, { server: "s" }, false));
    update();
    expect(listener.heard.filter((method) => method.endsWith("updated"))).toHaveLength(1);
  });

  test("a switch is not reported as made until every session has it", async () => {
    const bay = await core({ s: entry() });
    const session = bay.session("a");
    await bay.clock.busy(() => bay.mounts.permissions.toggle({ is: "everyone" }, { server: "s" }, false));
    expect(mountsOf(session)).toEqual([]);
  });

  test("a turn that is marked after an edit has the edit", async () => {
    const bay = await core({ s: entry() });
    const session = bay.session("a");
    bay.clock.busy(() => bay.edit({}));
    session.setMark(60_000);
    expect(mountsOf(session)).toEqual([]);
  });

  test("revoked trust holds for the next call, also in a marked turn", async () => {
    const bay = await core({});
    const folder = workspace({ s: entry() });
    const sessions = ["plain", "marked"].map((id) => bay.mounts.use(bay.mounts.open(id, folder).id).session);
    await Promise.all([bay.mounts.permissions.trust(folder, {}), bay.clock.advance(3000)]);
    expect(sessions.map(mountsOf)).toEqual([["workspace:s"], ["workspace:s"]]);
    sessions[1].setMark(60_000);
    const revoked = bay.clock.busy(() => bay.mounts.permissions.revokeTrust(folder));
    const requests = sessions.map(({ mountSet }) => bay.call("s", "one", mountSet));
    await Promise.all([revoked, bay.clock.advance(1000)]);
    expect(requests.map(({ outcomes }) => outcomes)).toEqual([["unknown_tool"], ["unknown_tool"]]);
  });

  test("a shared server's replacement does not start beside it", async () => {
    const versioned = (VERSION) => ({ s: entry({ scope: "shared", eager: true }, { VERSION }) });
    const bay = await core(versioned("1"));
    for (const id of range(20, "s")) bay.session(id);
    await bay.clock.advance();
    bay.clock.isBusy = true;
    bay.edit(versioned("2"));
    for (let turn = 0; turn < 5; turn++) await setImmediate();
    bay.clock.isBusy = false;
    const running = () => bay.servers.filter(({ alive }) => alive).map(({ env }) => env.VERSION);
    expect(running()).toEqual(["1"]);
    await bay.clock.advance(1000);
    expect(running()).toEqual(["2"]);
  });
});

test("trusting a folder reconciles the sessions below it, and no others", async () => {
  const bay = await core({});
  const top = scratch();
  write(join(top, "below", ".mcp.json"), { s: entry() });
  bay.mounts.use(bay.mounts.open("below", join(top, "below")).id);
  bay.mounts.use(bay.mounts.open("beside", workspace({ s: entry() })).id);
  await Promise.all([bay.mounts.permissions.trust(top, { always: true }), bay.clock.advance(3000)]);
  const reconciled = bay.logged.filter(({ cause }) => cause === "trust was granted");
  expect(reconciled).toMatchObject([{ sessionId: "below", added: ["workspace:s"] }]);
});

describe("a catalog of several pages", () => {
  const MANY = 600;
  const LONG = "x".repeat(480);

  async function opened(home = scratch()) {
    const bay = openCore({ s: entry({ scope: "shared" }) }, home);
    bay.tools.push(...range(MANY, LONG));
    cleanUp(() => bay.close());
    const folder = join(bay.runtime.settings.folders.cache, "catalogs");
    const files = () => (existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : []);
    return Object.assign(bay, { home, files });
  }

  async function cached() {
    const bay = await opened();
    await bay.clock.advance(3000);
    return bay;
  }

  test("is read back whole, and starts no server", async () => {
    const cold = await cached();
    expect(readFileSync(cold.files()[0], "utf8").split("\n").length).toBeGreaterThan(2);
    cold.edit({});
    cold.clock.busy(() => cold.edit({ s: entry({ scope: "shared" }) }));
    expect(cold.upstream("s").lists.shared.state).toBe("fetching");
    await cold.clock.advance(3000);
    expect(cold.upstream("s").catalog.lists.tools.items.map(({ name }) => name)).toEqual(cold.tools);
    expect(cold.servers).toHaveLength(1);
  });

  test.for([
    ["its last page is missing", (text) => text.slice(0, text.lastIndexOf("\n"))],
    ["its last page is altered", (text) => text.replace(`${LONG}${MANY - 1}`, "other")],
    ["a refresh comes while it is read", (text) => text, (bay) => bay.upstream("s").refresh()],
  ])("is fetched anew if %s", async ([, damage, meanwhile]) => {
    const bay = await cached();
    const [file] = bay.files();
    bay.edit({});
    write(file, damage(readFileSync(file, "utf8")));
    bay.clock.busy(() => bay.edit({ s: entry({ scope: "shared" }) }));
    await Promise.all([meanwhile?.(bay), bay.clock.advance(3000)]);
    expect(bay.servers).toHaveLength(2);
    expect(bay.upstream("s").catalog.lists.tools.items).toHaveLength(MANY + 1);
  });

  test("is read from one line, as earlier releases wrote it", async () => {
    const bay = await cached();
    const [file] = bay.files();
    bay.edit({});
    const pages = readFileSync(file, "utf8")
      .split("\n")
      .map((line) => JSON.parse(line));
    const tools = pages.flatMap((page) => JSON.parse(page.content).tools);
    const content = JSON.stringify({ ...JSON.parse(pages[0].content), tools });
    write(file, JSON.stringify({ ...pages[0], more: undefined, content, sum: digest(content) }));
    bay.edit({ s: entry({ scope: "shared" }) });
    expect(namesOf(bay.upstream("s").catalog.lists.tools.items)).toEqual(bay.tools);
  });

  test("is read as it was last fetched, although that is still being written", async () => {
    const bay = await cached();
    const { shared, catalog } = bay.upstream("s").lists;
    bay.clock.busy(() => shared.publish({ ...catalog, instructions: "the latest" }));
    bay.edit({});
    bay.edit({ s: entry({ scope: "shared" }) });
    await bay.clock.advance(3000);
    expect(bay.upstream("s").catalog.instructions).toBe("the latest");
  });

  test("leaves no file if it is dropped while it is written", async () => {
    const bay = await cached();
    const { shared, catalog } = bay.upstream("s").lists;
    bay.clock.busy(() => shared.publish(catalog));
    shared.drop();
    await bay.clock.advance();
    expect(bay.files()).toEqual([]);
  });

  test("is not listed with a tool that was switched off meanwhile", async () => {
    const bay = await cached();
    const { global, permissions } = bay.mounts;
    global.view.table("tools");
    const steps = listing(global);
    expect(steps.next().done).toBe(false);
    void permissions.toggle({ is: "everyone" }, { server: "s", tool: "work" }, false);
    expect(toolsIn(steps)).not.toContain("s__work");
    void permissions.toggle({ is: "everyone" }, { server: "s", tool: "work" }, true);
    expect(toolsIn(listing(global))).toContain("s__work");
  });

  test("holds up only its own calls while its table is built", async () => {
    const bay = await core({ old: entry({ scope: "shared" }) });
    bay.mounts.global.view.table("tools");
    bay.tools.push(...range(MANY, "tool"));
    bay.edit({ old: entry({ scope: "shared" }), s: entry({ scope: "shared" }) });
    await bay.clock.advance(3000);
    const requests = bay.clock.busy(() => ["s", "old"].map((name) => bay.call(name, name)));
    expect(requests.map(({ call }) => call?.target.exposed)).toEqual([undefined, "old__work"]);
    await bay.clock.advance(2 * START_MS);
    expect(bay.servers.flatMap(({ received }) => received).toSorted()).toEqual(["old", "s"]);
  });
});

describe("many subscriptions", () => {
  const URIS = range(100, "db://rows/");

  async function subscribing(isOpen) {
    const bay = await core({ s: entry({ scope: "shared" }, { TEMPLATE: "db://rows/{id}" }) });
    const { subscriptions } = bay.session("a");
    const listener = listenerOf(bay.session("a"));
    const done = subscriptions.subscribeAll(listener, URIS, isOpen);
    await bay.clock.advance();
    await Promise.all([done, bay.clock.advance(START_MS)]);
    return { bay, subscriptions, listener, atServer: () => [...bay.servers.at(-1).subscribed] };
  }

  test("reach the server in order, and again after its restart", async () => {
    const { bay, atServer } = await subscribing(() => true);
    expect(atServer()).toEqual(URIS);
    bay.servers.at(-1).crash();
    await bay.clock.advance(5000);
    expect(atServer()).toEqual(URIS);
  });

  test("that are ended and made again at once are left made", async () => {
    const { bay, subscriptions, listener, atServer } = await subscribing(() => true);
    subscriptions.unsubscribe(listener);
    await Promise.all([subscriptions.subscribe(listener, URIS[0]), bay.clock.advance()]);
    expect(atServer()).toEqual([URIS[0]]);
  });

  test("are not made after their stream has closed", async () => {
    let left = 40;
    const { atServer } = await subscribing(() => left-- > 0);
    expect(atServer()).toEqual(URIS.slice(0, 40));
  });
});
