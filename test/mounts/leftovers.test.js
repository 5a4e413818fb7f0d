// What edits, deleted folders and killed daemons leave on the disk.
import { existsSync, mkdirSync, readdirSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { core, entry, openCore } from "../support/core/core.js";
import { cleanUp } from "../support/setup.js";
import { scratch, write } from "../support/world.js";

const catalogsOf = ({ runtime }) => readdirSync(join(runtime.settings.folders.cache, "catalogs"));

/** The pass runs in the background, on the real disk. */
const catalogsOncePruned = (bay) =>
  expect.poll(async () => {
    await bay.clock.advance(3_600_000);
    return catalogsOf(bay);
  });

async function reopen(home, entries = {}) {
  const bay = openCore(entries, home);
  cleanUp(() => bay.close());
  await bay.clock.advance(3000);
  return bay;
}

test("of an entry's earlier versions, the catalogs of the last eight are kept, also by a later daemon", async () => {
  const home = scratch();
  const first = openCore({}, home);
  for (let version = 0; version < 20; version++) {
    first.edit({ s: entry({ scope: "shared" }, { VERSION: `${version}` }) });
    await first.clock.advance(500);
  }
  await first.close();
  await catalogsOncePruned(await reopen(home)).toHaveLength(8);
});

test("the catalog of a workspace goes with its folder", async () => {
  const bay = await core({ s: entry() });
  const folders = [scratch(), scratch()];
  for (const folder of folders) {
    const session = bay.mounts.sessions.named(folder, folder);
    session.activate();
    bay.call("s", "one", session.mountSet);
    await bay.clock.advance(3000);
    bay.mounts.sessions.end(session);
  }
  const before = catalogsOf(bay).length;
  rmSync(folders[0], { recursive: true });
  await catalogsOncePruned(bay).toHaveLength(before - 1);
});

test.for([-31, 31])("a running daemon removes an unused catalog that is dated %i days from now", async (days) => {
  const bay = await core({ s: entry({ scope: "shared" }) });
  const [mounted] = catalogsOf(bay);
  const folder = join(bay.runtime.settings.folders.cache, "catalogs");
  const date = new Date(Date.now() + days * 86_400_000);
  for (const file of [write(join(folder, "old.json"), "{}"), join(folder, mounted)]) utimesSync(file, date, date);
  await catalogsOncePruned(bay).toEqual([mounted]);
});

test("the folder of a server that has stopped is removed, unless it holds the server's own data", async () => {
  const bay = await core({ preview: entry(), none: entry({ scope: "shared" }), data: entry({ scope: "shared" }) });
  const { state } = bay.runtime.settings.folders;
  bay.call("data", "one");
  await bay.clock.advance(1000);
  write(join(bay.upstream("data").entry.launch.cwd, "notes"), "mine");
  bay.edit({});
  bay.servers.at(-1).answer("one");
  await bay.clock.advance(1000);
  const left = ["empty", "servers"].flatMap((name) => readdirSync(join(state, name), { recursive: true }));
  expect(left).toEqual([expect.stringMatching(/^data-\w+$/), expect.stringMatching(/notes$/)]);
});

test("a daemon removes what a killed one left, and keeps servers' data and a live process's draft", async () => {
  const home = scratch();
  const deadPid = 2 ** 22 + 1;
  const drafts = ["state/history/usage", "state/trust", "state/sessions/a", "state/logins/a", "cache/catalogs/a"];
  const kept = [`state/clients.json.${process.ppid}.tmp`, `state/servers/a/own.json.${deadPid}.tmp`];
  const files = [...drafts.map((name) => `${name}.json.${deadPid}.tmp`), "state/empty/a/file", ...kept];
  for (const file of files) write(join(home, file), "{");
  mkdirSync(join(home, "state/servers/unused"));
  await reopen(home);
  expect([...files, "state/servers/unused"].filter((file) => existsSync(join(home, file)))).toEqual(kept);
});
