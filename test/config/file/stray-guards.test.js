// Guards that are written where they would have no effect.
import { expect, test } from "vitest";
import { parseConfig } from "../../../src/config/file/parse.ts";

function read(text) {
  const { servers, warnings } = parseConfig(text);
  return { problem: servers.at(-1).problem?.message, warnings: warnings.map(({ message }) => message) };
}

const beside = (top, entry = "") => read(`{${top}, "mcpServers": {"s": {"command": "x", ${entry}}}}`);
const inEntry = (fields) => read(`{"s": {"command": "x", ${fields}}}`);

test.for(['"confirm": "destructive"', '"sandboxEnabled": true', '"sandbox_enabled": true'])(
  "%s at the top of a file keeps its servers from running",
  (top) => {
    expect(beside(top).problem).toContain("has no effect at the top");
    expect(read(`{${top}, "s": {"command": "x"}}`).problem).toContain("has no effect at the top");
  },
);

test.for(['"excludeTools": ["a"]', '"pin": true', '"enabled": false', '"secrets": {"A": ["b"]}', '"sandbox": true'])(
  "%s at the top of a file gets a warning",
  (top) => {
    expect(beside(top)).toEqual({ warnings: [expect.stringContaining(top.split(":")[0])] });
  },
);

test.for(['"inputs": []', '"enabled": true', '"sandboxEnabled": false', '"confirm": null', '"permissions": {}'])(
  "%s at the top of a file is no mistake",
  (top) => {
    expect(beside(top)).toEqual({ warnings: [] });
  },
);

test.for(['"confirm": "destructive"', '"confirm": ["a"]', '"sandboxEnabled": true'])(
  "%s beside the entries keeps their servers from running",
  (stray) => {
    const map = `{${stray}, "s": {"command": "x"}}`;
    expect(read(`{"mcpServers": ${map}}`).problem).toContain("has no effect beside the servers");
    const { servers, workspaces } = parseConfig(
      `{"mcpServers": {"t": {"command": "x"}}, "workspaces": {"/a": ${map}}}`,
    );
    expect(workspaces.get("/a").at(-1).problem.message).toContain("has no effect beside the servers");
    expect(servers[0].problem).toBeUndefined();
  },
);

test("an entry that only switches a server off may have the name of a guard", () => {
  expect(read('{"mcpServers": {"confirm": {"disabled": true}, "s": {"command": "x"}}}')).toEqual({ warnings: [] });
});

test("a server of a flat file may have the name of a guard", () => {
  expect(read('{"confirm": {"command": "x"}, "secrets": {"command": "x"}}')).toEqual({ warnings: [] });
});

test.for([
  ['"denyRead": ["a"]', 'belongs inside "sandbox"'],
  ['"sandbox": {"filesystem": {"denyRead": ["a"]}}, "sandbox": {}', "given twice"],
])("%s at the top of a file keeps a sandboxed server from running", ([top, reason]) => {
  expect(beside(top, '"sandboxEnabled": true').problem).toContain(reason);
});

test.for([
  '"confirm": "destructive", "confirm": []',
  '"sandboxEnabled": true, "sandboxEnabled": false',
  '"sandbox": {"filesystem": {"denyRead": ["a"], "denyRead": ["b"]}}',
])("an entry with %s is not run", (fields) => {
  expect(inEntry(fields).problem).toContain("given twice");
});

test("an entry with excludeTools twice gets a warning", () => {
  expect(inEntry('"excludeTools": ["a"], "excludeTools": []')).toEqual({
    warnings: [expect.stringContaining("given twice")],
  });
});
