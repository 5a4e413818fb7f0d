import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parseConfig } from "../../../src/config/file/parse.ts";
import { sandboxRules } from "../../../src/config/file/sandbox.ts";
import { Reader } from "../../../src/config/file/reader.ts";
import { resolveEntry } from "../../../src/config/resolve/resolve.ts";
import { resolveSettings } from "../../../src/config/settings.ts";
import { registriesOf } from "../../../src/transports/stdio/sandbox/registries.ts";
import { whyUnsupported } from "../../../src/transports/stdio/sandbox/requirements.ts";
import { systemOf } from "../../../src/util/system.ts";
import { approve, verdicts } from "../../support/approvals.js";
import { gateway, inRepo, readText, scratch, workspace, write } from "../../support/world.js";

const parsed = (fields, top) => parseConfig(JSON.stringify({ servers: { s: { command: "x", ...fields } }, ...top }));

function resolved(fields, top, here = "/work") {
  const settings = resolveSettings({ home: "/home" });
  const place = { settings, group: "global", folder: "/home/config", workspace: here, reader: new Reader(settings) };
  const context = {
    ...place,
    layers: [],
    environments: { daemon: {} },
    holdsToken: () => false,
    isGateway: () => false,
  };
  return resolveEntry(parsed(fields, top).servers[0], context);
}

describe("an entry's sandbox", () => {
  test.for([
    [{ sandboxEnable: true }, 'did you mean "sandboxEnabled"'],
    [{ sandboxed: true }, 'did you mean "sandboxEnabled"'],
    [{ sandbx: {} }, 'did you mean "sandbox"'],
    [{ sandbox: true }, '"sandbox" must be of type object'],
    [{ sandboxEnabled: "true" }, '"sandboxEnabled" must be of type boolean'],
    [{ sandbox: { files: {} } }, '"sandbox.files" is not a known field'],
    [{ sandbox: { filesystem: { denyread: [] } } }, '"sandbox.filesystem.denyread" is not a known field'],
    [{ sandbox: { filesystem: { denyRead: "a" } } }, "must be of type array"],
    [{ sandboxEnabled: true, denyRead: ["a"] }, 'belongs inside "sandbox"'],
    [{ sandbox: { filesystem: { denyRead: ["${KEYS}"] } } }, "KEYS is not set"],
    [{ sandbox: { filesystem: { allowWrite: ["${OUT:-}"] } } }, "is empty"],
    ...["$HOME/.ssh", "/home/$USER/.ssh", "%USERPROFILE%/.ssh", "~me/.ssh", "$(pwd)/a", "${A:-$HOME}/a"].map((path) => [
      { sandbox: { filesystem: { denyRead: [path] } } },
      "which is not expanded; write ${NAME}",
    ]),
    [{ sandbox: { filesystem: { denyWrite: ["${~}/.ssh"] } } }, "is not expanded again"],
    [{ sandbox: { network: { allowedDomains: ["*"] } } }, "not a host"],
    [{ sandbox: { network: { deniedDomains: ["https://example.com"] } } }, "not a host"],
    [{ command: undefined, url: "https://example.com", sandboxEnabled: true }, "remote server"],
  ])("keeps the server from starting with %j", ([fields, reason]) => {
    expect(resolved(fields).skip?.reason).toContain(reason);
  });

  test.for([
    [{ sandboxEnabled: true }, true],
    [{ sandbox: {} }, true],
    [{ sandbox: {}, sandboxEnabled: false }, false],
    [{}, false],
  ])("with %j is on: %s", ([fields, isOn]) => {
    expect(Boolean(resolved(fields).launch.sandbox)).toBe(isOn);
  });

  test("is part of what tells two servers apart", () => {
    const entries = [{}, { sandbox: {} }, { sandbox: { filesystem: { denyRead: ["a"] } } }].map((each) =>
      resolved(each),
    );
    const elsewhere = ["/a", "/b"].map((here) => resolved({ sandbox: {}, cwd: "/" }, {}, here));
    expect(new Set([...entries, ...elsewhere].map(({ key }) => key)).size).toBe(5);
  });

  test("gives no workspace to a server that all share, or that is only listed", () => {
    expect(resolved({ sandbox: {}, scope: "shared" }).launch.sandbox.workspace).toBeUndefined();
    expect(resolved({ sandbox: {} }).preview.launch.sandbox.workspace).toBeUndefined();
  });

  test("needs approval again when .env gives a rule another value", async () => {
    const bay = await gateway({});
    const here = workspace({ s: { command: "x", sandbox: { filesystem: { allowWrite: ["${OUT}"] } } } });
    write(join(here, ".env"), "OUT=out");
    await approve(bay, here);
    const before = await verdicts(bay, here);
    write(join(here, ".env"), "OUT=/");
    expect(await verdicts(bay, here)).not.toEqual(before);
    const [{ changes }] = (await bay.api("get", `/api/trust?path=${here}`)).body.entries;
    expect(changes).toEqual([{ field: "${OUT}", before: '"out" in .env', after: '"/" in .env' }]);
  });

  test("is refused on Windows", () => {
    expect(whyUnsupported({ command: "x", args: [] }, systemOf("win32"))).toContain("Linux or macOS");
  });
});

describe("the sandbox at the top of a file", () => {
  const top = { sandbox: { filesystem: { denyRead: ["b"], allowWrite: ["c"] } } };

  test("adds its deny rules, and warns of its allow rules", () => {
    const { servers, warnings } = parsed({ sandbox: { filesystem: { denyRead: ["a"] } } }, top);
    expect(sandboxRules(servers[0].fields)).toMatchObject({ denyRead: ["a", "b"], allowWrite: [] });
    expect(warnings).toMatchObject([{ message: expect.stringContaining('"allowWrite" is ignored') }]);
  });

  test.for([top, { sandbox: { filesystem: { deny: [] } } }, { sandbx: {} }])(
    "%j leaves other servers alone",
    (each) => {
      expect(resolved({}, each).launch).not.toHaveProperty("sandbox");
    },
  );

  test.for([{ sandbox: { filesystem: { deny: [] } } }, { sandbx: {} }])("%j stops a sandboxed server", (each) => {
    expect(resolved({ sandboxEnabled: true }, each).skip).toMatchObject({ code: "invalid" });
  });
});

test("a launcher's registries come from its flags and the user's files, unless the server may write those", () => {
  const HOME = scratch();
  write(join(HOME, ".npmrc"), "@a:registry=https://a.example/npm\n; registry=https://off.example");
  write(join(HOME, ".config/uv/uv.toml"), '[[index]]\nurl = "http://user:pw@py.example:8080/simple"');
  const of = (command, args, writable = []) =>
    registriesOf({ command, args, env: { HOME } }, writable).filter((domain) => domain.includes(".example"));
  expect(of("npx", ["--registry", "https://b.example", "https://c.example"])).toEqual([
    "b.example:443",
    "a.example:443",
  ]);
  expect(of("uvx", [])).toEqual(["py.example:8080"]);
  expect(of("npx", [], [HOME])).toEqual([]);
});

test("npm's global settings are read where its variables put them", () => {
  const prefix = scratch();
  const file = write(join(prefix, "etc", "npmrc"), "registry=https://a.example/npm");
  for (const env of [{ NPM_CONFIG_PREFIX: prefix }, { npm_config_globalconfig: file }])
    expect(registriesOf({ command: "npx", args: [], env: { HOME: prefix, ...env } }, [])).toContain("a.example:443");
});

test("the example of sandbox.md gives each of its servers a sandbox", () => {
  const { servers, warnings } = parseConfig(/```jsonc\n([^]*?)```/.exec(readText(inRepo("docs/sandbox.md")))[1]);
  expect({ rules: servers.map(({ fields }) => sandboxRules(fields)), warnings }).toMatchObject({
    rules: [{ allowWrite: [] }, { allowWrite: ["~/notes"] }],
    warnings: [],
  });
});
