import { describe, expect, test } from "vitest";
import { shareSetup } from "../support/setup.js";
import { fixture, gateway } from "../support/world.js";

const metrics = async (bay) => (await bay.api("get", "/metrics")).text.split("\n");

async function afterSomeCalls() {
  const odd = 'a"\\\nb';
  const bay = await gateway({ s: fixture(), [odd]: fixture({ tag: "odd" }, { prefix: "odd" }) });
  const client = await bay.connect("modern");
  for (const name of ["s__echo", "odd__echo", "s__nothing"]) await client.call(name);
  await client.call("s__run", { code: "process.exit(1)" });
  await client.call("s__echo");
  return { bay, client };
}

describe("/metrics", () => {
  shareSetup(afterSomeCalls);

  test.for([
    ["counts calls", 'calls_total{server="s"} 3'],
    ["counts failed calls", 'call_errors_total{server="s"} 1'],
    ["counts restarts", 'restarts_total{server="s"} 1'],
    ["times calls", 'call_duration_seconds_count{server="s"} 3'],
    ["escapes a server's name", 'calls_total{server="a\\"\\\\\uFFFDb"} 1'],
    ["counts sessions", "sessions 1"],
  ])("%s", async ([, line], { bay }) => {
    expect(await metrics(bay)).toContain(`patchbay_${line}`);
  });

  test("counts processes", async ({ bay }) => {
    await expect.poll(() => metrics(bay)).toContain("patchbay_processes 2");
  });
});

test("servers beyond the first hundred share one label", async () => {
  const { bay, client } = await afterSomeCalls();
  for (let index = 0; index < 110; index++) {
    const registered = bay.own.register({ id: `r${index}`, tools: [{ name: "t", execute: () => "" }] });
    await client.call(`r${index}__t`);
    registered.dispose();
  }
  const lines = (await metrics(bay)).filter((line) => line.startsWith("patchbay_calls_total"));
  expect(lines).toHaveLength(101);
  expect(lines.at(-1)).toBe('patchbay_calls_total{server="(other)"} 12');
});
