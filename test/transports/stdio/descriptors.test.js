// Starting a server while the daemon is out of file descriptors. The test lowers its own daemon's limit.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { hasPrlimit, leaveFree, openIn } from "../../support/descriptors.js";
import { daemon, fixture } from "../../support/world.js";

/** A daemon with room for one process, whose server has exited and starts again at the next call. */
async function stopped() {
  const bay = await daemon({ s: fixture() }, { args: ["--max-processes", "1"] });
  const client = await bay.connect("modern");
  await client.call("s__run", { code: "process.exit()" });
  await expect.poll(() => readdirSync(join(bay.home, "state", "processes"))).toEqual([]);
  await client.tools();
  return { client, pid: bay.child.pid, log: bay.log };
}

// With two descriptors, a spawn fails while it makes its pipes. With six, it fails after it has made them.
test.runIf(hasPrlimit).for([2, 6])("a start with %i free descriptors fails, and leaks nothing", async (count) => {
  const { client, pid, log } = await stopped();
  const before = openIn(pid);
  leaveFree(pid, count);
  expect((await client.call("s__echo")).error.message).toContain("too many open files");
  // The history's file is open for a moment.
  await expect.poll(() => openIn(pid).filter((fd) => !before.includes(fd)), { message: "new descriptors" }).toEqual([]);
  leaveFree(pid, 100);
  await expect.poll(() => client.ask("s__whoami")).toMatchObject({ pid: expect.any(Number) });
  expect(log()).not.toContain("TypeError");
});
