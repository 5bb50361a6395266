// Prints what bpmn-moddle and the OMG's schema find wrong with the BPMN files in a folder.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { BpmnModdle } from "bpmn-moddle";
import { memoryPages, validateXML } from "xmllint-wasm";

const filesIn = (folder) =>
  readdirSync(folder).map((fileName) => ({
    fileName,
    contents: readFileSync(join(folder, fileName), "utf8"),
  }));

const files = filesIn(process.argv[2]);
const found = [];
for (const { fileName, contents } of files) {
  const { warnings } = await new BpmnModdle().fromXML(contents).catch((e) => ({ warnings: [e] }));
  found.push(...warnings.map(({ message }) => `${fileName}: bpmn-moddle: ${message}`));
}
const schemas = filesIn("node_modules/bpmn-moddle/resources/bpmn/xsd");
const { errors } = await validateXML({
  xml: files,
  schema: schemas.filter(({ fileName }) => fileName === "BPMN20.xsd"),
  preload: schemas,
  maxMemoryPages: memoryPages.GiB,
});
found.push(...errors.map(({ rawMessage }) => rawMessage));
console.log(JSON.stringify(found));
