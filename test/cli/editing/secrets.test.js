import { expect, test } from "vitest";
import { writtenSecrets } from "../../../src/cli/editing/secrets.ts";

test.for([
  [{ url: "https://h/mcp?api_key=abc" }, ["the URL"]],
  [{ command: "x", args: ["--token", "abc"] }, ["the command line"]],
  [{ env: { DATABASE_URL: "postgres://u:pw@h/db", API_KEY: "abc", MODE: "fast" } }, ["DATABASE_URL", "API_KEY"]],
  [{ url: "https://h?k=${K}", headers: { Authorization: "Bearer ${API_KEY:-none}" }, args: ["--key", "${K}"] }, []],
])("the secrets written out in %j are %j", ([fields, places]) => expect(writtenSecrets(fields)).toEqual(places));
