// Which addresses may be reached. Nothing here opens a connection.
import { isIP } from "node:net";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { AddressRule } from "../../../src/transports/network/addresses.ts";
import { resolver } from "../../support/network.js";

/** What the rule says of an address: first as the answer for a name, then as a literal in a URL. */
async function verdicts(address, publicOnly) {
  const rule = new AddressRule(resolver({ name: [address] }), publicOnly);
  const literal = new URL(`https://${isIP(address) === 6 ? `[${address}]` : address}`);
  const checks = [promisify(rule.lookup)("name", {}), rule.check(literal)];
  const said = await Promise.all(
    checks.map((check) =>
      check.then(
        () => "admitted",
        ({ message }) => message,
      ),
    ),
  );
  return { said, exposed: rule.exposed };
}
const twice = (words) => [expect.stringContaining(words), expect.stringContaining(words)];
const words = (text) => text.split(/\s+/);

test.for(words("169.254.0.1 169.254.255.255 fe80::1 febf::1 ::ffff:169.254.0.1 64:ff9b::a9fe:1"))(
  "the link-local address %s is always refused",
  async (address) => {
    expect((await verdicts(address)).said).toEqual(twice("link-local"));
  },
);

describe.for(
  words(`127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 100.64.0.1 224.0.0.1 255.255.255.255 :: ::1 fd12::1 ff02::1
    ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::a00:1`),
)("the private address %s", (address) => {
  test("is admitted by default", async () => {
    expect(await verdicts(address)).toEqual({ said: twice("admitted"), exposed: false });
  });

  test("is refused where only public addresses are allowed", async () => {
    expect((await verdicts(address, "so")).said).toEqual(twice("no public address"));
  });
});

test.for(words("93.184.216.34 172.32.0.1 2606:2800::1 ::ffff:93.184.216.34 64:ff9b::5db8:d822"))(
  "the public address %s is admitted where only public addresses are allowed",
  async (address) => {
    expect(await verdicts(address, "so")).toEqual({ said: twice("admitted"), exposed: true });
  },
);

test("a socket gets the addresses that were checked", async () => {
  const names = { name: ["93.184.216.34"] };
  const lookup = promisify(new AddressRule(resolver(names), "so").lookup);
  expect(await lookup("name", { all: true })).toEqual([{ address: "93.184.216.34", family: 4 }]);
});

test("each new answer for a name is checked again", async () => {
  const names = { name: ["93.184.216.34"] };
  const lookup = promisify(new AddressRule(resolver(names), "so").lookup);
  await lookup("name", { all: true });
  names.name.push("10.0.0.1");
  await expect(lookup("name", { all: true })).rejects.toThrow("name (10.0.0.1) is no public address");
});
