// How `patchbay serve` stops.
import { describe, expect, test } from "vitest";
import { said } from "../../support/client.js";
import { eventually, shareSetup } from "../../support/setup.js";
import { alive, daemon, fixture, gone } from "../../support/world.js";

/** Signals a daemon that has one call in flight. The call ends when the server `pid` gets SIGUSR2. */
async function stopping(signal, args, { result = '"finished"', quirk = "stubborn" } = {}) {
  const bay = await daemon({ s: fixture({ quirk }) }, { args });
  const client = await bay.connect("modern");
  await client.listen();
  const { pid } = await client.ask("s__whoami");
  const call = client
    .call("s__run", { code: `await new Promise((go) => process.once("SIGUSR2", go)); return ${result}` })
    .catch((error) => ({ error }));
  await eventually(async () =>
    expect(await client.ask("s__run", { code: 'return process.listenerCount("SIGUSR2")' })).toBe(1),
  );
  bay.child.kill(signal);
  await eventually(async () => expect((await fetch(`${bay.url}/readyz`)).status).toBe(503));
  return { bay, client, pid, call };
}

describe.for(["SIGTERM", "SIGINT"])("at %s", (signal) => {
  shareSetup(async () => {
    const { bay, client, pid, call } = await stopping(signal);
    const lateCall = await client.call("s__echo");
    process.kill(pid, "SIGUSR2");
    return { client, pid, lateCall, reply: await call, exit: await bay.child.exited };
  });

  test("a new call is refused", ({ lateCall }) => {
    expect(lateCall).toMatchObject({ status: 503 });
  });

  test("a call in flight finishes", ({ reply }) => {
    expect(said(reply)).toBe("finished");
  });

  test("the daemon exits with code 0", ({ exit }) => {
    expect(exit).toEqual([0, null]);
  });

  test("a server that ignores SIGTERM is ended", ({ pid }) => {
    expect([pid].filter(alive)).toEqual([]);
  });

  test("a notification stream ends with a result", ({ client }) => {
    expect(client.stream.result.resultType).toBe("complete");
  });
});

test("a call that outlasts --drain-timeout fails, so that the daemon can exit", async () => {
  const { bay, call } = await stopping("SIGTERM", ["--drain-timeout", "500ms"]);
  expect((await call).error.message).toContain("stopped");
  expect(await bay.child.exited).toEqual([0, null]);
});

test("a second signal stops everything at once", async () => {
  const { bay, pid } = await stopping("SIGTERM", ["--drain-timeout", "1h"]);
  await expect
    .poll(() => {
      bay.child.kill("SIGINT");
      return bay.child.exitCode;
    })
    .toBe(1);
  await gone(pid);
});

test("a large reply to a call in flight at shutdown arrives whole", async () => {
  const { pid, call } = await stopping("SIGTERM", [], { result: '"x".repeat(2e7)', quirk: "none" });
  process.kill(pid, "SIGUSR2");
  expect(said(await call)).toHaveLength(2e7);
});
