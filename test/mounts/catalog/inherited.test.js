// The catalogs of servers that inherit the whole environment, as imported ones do.
import { expect, test } from "vitest";
import { eventually } from "../../support/setup.js";
import { fixture, gateway, gone, journal, workspace } from "../../support/world.js";

test("another value of a variable starts the server again only if it may be a setting", async () => {
  const log = journal();
  const bay = await gateway({ db: fixture({}, { env: log.env, inheritEnv: true }) });
  const startsAfter = async (sessionId, env) => {
    await bay.post("mount", { sessionId, workspace: workspace(), env });
    return log.starts();
  };
  // The gateway starts the server for its own catalog too, and that start must be counted before any other.
  await bay.api("get", "/api/tools").expect(200);
  const first = await startsAfter("a", { TASK_ID: "1", DB_URL: "one" });
  expect(await startsAfter("b", { TASK_ID: "2", DB_URL: "one" })).toBe(first);
  expect(await startsAfter("c", { TASK_ID: "2", DB_URL: "two" })).toBe(first + 1);
});

test("a catalog is fetched to its end although the agent that needed it has left", async () => {
  const log = journal();
  const bay = await gateway(
    { db: fixture({ delay: 500 }, { env: log.env, inheritEnv: true }) },
    { listTimeout: "1ms" },
  );
  const mount = (sessionId) => bay.post("mount", { sessionId, workspace: workspace(), env: { DB_URL: "one" } });
  await mount("short");
  await bay.api("delete", "/api/sessions/short");
  await eventually(() => expect(log.starts()).toBe(2));
  // A server that is slow to exit is ended by a signal, and then notes no exit.
  for (const line of log.lines()) await gone(Number(line.split(" ")[1]));
  expect((await mount("next")).body.global.servers[0].tools).not.toEqual([]);
});
