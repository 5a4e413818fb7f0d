// Edits to config files reach clients without a refresh.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { daemon, fixture, gateway, scratch, workspace, write } from "../../support/world.js";

const NO_WATCHES = [
  "unshare",
  "--map-root-user",
  "sh",
  "-c",
  'echo 0 > /proc/sys/user/max_inotify_watches && exec "$@"',
  "sh",
];

// The limit is lowered in a user namespace of the daemon's own.
test.runIf(existsSync("/proc/sys/user") && spawnSync(NO_WATCHES[0], [...NO_WATCHES.slice(1), "true"]).status === 0)(
  "with no file watchers left, edits still arrive",
  async () => {
    const bay = await daemon({ a: fixture() }, { wrap: NO_WATCHES });
    const client = await bay.connect("modern");
    await client.listen();
    for (const name of ["b", "c"]) {
      bay.configure({ [name]: fixture() });
      expect(await client.toolsOnceChanged((tools) => tools.includes(`${name}__echo`))).toHaveLength(17);
    }
  },
);

test.for([{ poll: false }, { poll: true }])("every way of saving a file is noticed (%j)", async (options) => {
  const root = scratch();
  const [here, file, target] = [join(root, "work"), join(root, "work/.mcp.json"), join(root, "elsewhere/mcp.json")];
  mkdirSync(here);
  const bay = await gateway({}, { trust: [root], ...options });
  const client = await bay.connect("modern", { query: { workspace: here, session: "s" } });
  await client.listen();
  // This client names only the session. One that names the workspace needs the folder to exist at each request.
  const lister = Object.assign(await bay.connect("modern", { query: { session: "s" } }), {
    heard: client.heard,
    next: client.next.bind(client),
  });
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], {
      cwd: here,
      stdio: "ignore",
    });
  const byRename = (path) => (servers) => renameSync(write(`${path}.new`, servers), path);
  const ways = [
    (servers) => write(file, servers),
    byRename(file),
    byRename(file),
    (servers) => [
      git("init"),
      git("add", "."),
      git("commit", "-m", "a"),
      git("checkout", "-b", "b"),
      write(file, servers),
      git("commit", "-am", "b"),
      git("checkout", "-"),
      git("checkout", "b"),
    ],
    (servers) => [rmSync(file), symlinkSync(write(target, servers), file)],
    (servers) => write(target, servers),
    byRename(target),
    (servers) => [rmSync(here, { recursive: true }), write(file, servers)],
    (servers) => write(file, servers),
    (servers) => [renameSync(here, `${here}.old`), write(file, servers)],
  ];
  for (const [index, save] of ways.entries()) {
    save({ [`v${index}`]: fixture() });
    const tools = await lister.toolsOnceChanged((names) => names.includes(`v${index}__echo`));
    expect(tools).not.toContain(`v${index - 1}__echo`);
  }
});

test("an edit to .env restarts the servers that use it", async () => {
  const here = workspace({ w: fixture({ tag: "${TAG}" }) });
  const bay = await gateway({}, { workspace: here });
  const client = await bay.connect("modern");
  await client.call("patchbay__status");
  for (const tag of ["one", "two"]) {
    write(join(here, ".env"), `TAG=${tag}`);
    await expect.poll(() => client.ask("w__whoami").catch(() => {})).toMatchObject({ tag });
  }
});
