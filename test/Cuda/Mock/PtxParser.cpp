//===- PtxParser.cpp - Reading PTX ----------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ptx.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <sstream>

using namespace mock;

static std::deque<std::string> tokenize(const std::string &text) {
  auto isInWord = [](char c) {
    return std::isalnum(c) || std::strchr("_$%.:", c);
  };
  std::deque<std::string> tokens;
  for (size_t i = 0; i < text.size();) {
    size_t start = i++;
    if (text.compare(start, 2, "//") == 0) {
      i = text.find('\n', start);
    } else if (!std::isspace(text[start])) {
      while ((isInWord(text[start]) || text[start] == '-') && isInWord(text[i]))
        ++i;
      tokens.push_back(text.substr(start, i - start));
    }
  }
  return tokens;
}

static std::optional<Type> parseType(const std::string &name) {
  if (name == "pred")
    return Type{'p', 1};
  unsigned lanes = name.ends_with("x2") ? 2 : 1;
  if (name.starts_with("bf16"))
    return Type{'h', 16, lanes};
  if (name.size() < 2 || !std::strchr("busf", name[0]) ||
      !std::isdigit(name[1]))
    return std::nullopt;
  return Type{name[0], static_cast<unsigned>(std::stoi(name.substr(1))), lanes};
}

static uint64_t parseNumber(const std::string &word) {
  // A float is written as its bits.
  if (word.starts_with("0f") || word.starts_with("0d"))
    return std::stoull(word.substr(2), nullptr, 16);
  return std::stoull(word, nullptr, 0);
}

namespace {

class Parser {
public:
  Parser(const std::string &ptx, Module &module)
      : tokens(tokenize(ptx)), module(module) {}

  void parseModule();

private:
  std::string take() {
    if (tokens.empty())
      die("the PTX ends early");
    std::string token = std::move(tokens.front());
    tokens.pop_front();
    return token;
  }
  bool accept(const char *token) {
    return tokens.front() == token && !take().empty();
  }
  void skipStatement() {
    while (take() != ";") {
    }
  }

  struct Declaration {
    std::string name;
    size_t width = 0, count = 1;
  };
  Declaration parseDeclaration();
  void parseGlobal();
  void parseShared();
  Variable parseLocal(Function &function);
  void parseFunction(bool isKernel);
  size_t getRegister(const std::string &name);
  Operand parseOperand();
  Instruction parseInstruction(std::string mnemonic);

  std::deque<std::string> tokens;
  Module &module;
  // Of the current function.
  std::map<std::string, size_t> registers;
  std::map<std::string, Variable> locals;
};

} // namespace

Parser::Declaration Parser::parseDeclaration() {
  Declaration declaration;
  while ((declaration.name = take()).starts_with('.')) {
    if (declaration.name == ".align")
      take();
    else if (std::optional<Type> type = parseType(declaration.name.substr(1)))
      declaration.width = type->bits / 8;
  }
  if (accept("[")) {
    declaration.count = parseNumber(take());
    accept("]");
  }
  return declaration;
}

void Parser::parseGlobal() {
  auto [name, width, count] = parseDeclaration();
  Variable global{allocate(width * count), width * count};
  module.globals[name] = global;
  // Loading a module is complete when it returns.
  static Stream *stream = createStream();
  std::byte *next =
      Operation(stream, "loading").write(global.address, global.size);
  getHostClock().join(stream->clock);
  std::memset(next, 0, global.size);
  for (std::string token; (token = take()) != ";";) {
    if (std::strchr("={},", token[0]))
      continue;
    uint64_t value = parseNumber(token);
    std::memcpy(next, &value, width);
    next += width;
  }
}

void Parser::parseShared() {
  auto [name, width, count] = parseDeclaration();
  module.globals[name] = {module.sharedBytes, width * count};
  module.sharedBytes += (width * count + 15) / 16 * 16;
  skipStatement();
}

Variable Parser::parseLocal(Function &function) {
  auto [name, width, count] = parseDeclaration();
  Variable variable{function.frameSize, width * count};
  function.frameSize += (variable.size + 15) / 16 * 16;
  return locals[name] = variable;
}

size_t Parser::getRegister(const std::string &name) {
  return registers.try_emplace(name, registers.size()).first->second;
}

Operand Parser::parseOperand() {
  std::string token = take();
  Operand operand;
  if (token == "{" || token == "(") {
    while (!accept("}") && !accept(")")) {
      operand.elements.push_back(parseOperand());
      accept(",");
    }
  } else if (token == "[") {
    operand = parseOperand();
    if (accept("+"))
      operand.constant += parseNumber(take());
    accept("]");
  } else if (std::isdigit(token[0]) || token[0] == '-') {
    operand.constant = parseNumber(token);
  } else if (locals.contains(token)) {
    operand = {FrameAddress, locals[token].address, locals[token].size};
  } else if (module.globals.contains(token)) {
    operand.constant = module.globals[token].address;
  } else {
    operand.reg = getRegister(token);
  }
  return operand;
}

Instruction Parser::parseInstruction(std::string mnemonic) {
  Instruction instruction;
  if (mnemonic == "@") {
    instruction.skipsIf = accept("!");
    instruction.guard = getRegister(take());
    mnemonic = take();
  }
  instruction.text = mnemonic;
  std::istringstream parts(mnemonic);
  std::vector<Type> types;
  for (std::string part; std::getline(parts, part, '.');) {
    if (instruction.opcode == 0)
      instruction.opcode = tag(part);
    else if (std::optional<Type> type = parseType(part))
      types.push_back(*type);
    else
      instruction.modifiers.push_back(tag(part));
  }
  if (!types.empty()) {
    instruction.resultType = types.front();
    instruction.type = types.back();
  }

  for (; !accept(";"); accept(",")) {
    if (instruction.opcode == tag("bra")) {
      instruction.label = take();
    } else if (instruction.opcode != tag("call")) {
      instruction.operands.push_back(parseOperand());
    } else if (tokens.front() == "(") {
      std::ranges::move(parseOperand().elements,
                        std::back_inserter(instruction.operands));
    } else {
      instruction.callee = &module.functions[take()];
    }
  }
  return instruction;
}

void Parser::parseFunction(bool isKernel) {
  registers = {{"zero", Zero},        {"frame", FrameAddress},
               {"%tid.x", ThreadId},  {"%ntid.x", NumThreads},
               {"%ctaid.x", BlockId}, {"%nctaid.x", NumBlocks}};
  locals.clear();
  Function function;
  function.isKernel = isKernel;
  std::string name;
  for (std::string token; (token = take()) != "{";) {
    if (token == ";")
      return;
    if (token == ".param")
      function.parameters.push_back(parseLocal(function));
    else if (name.empty() && !std::strchr("(),", token[0]))
      name = token;
  }

  std::map<std::string, size_t> labels;
  for (int depth = 1; depth > 0;) {
    std::string token = take();
    if (token == "{" || token == "}") {
      depth += token == "{" ? 1 : -1;
    } else if (token.ends_with(':')) {
      labels[token.substr(0, token.size() - 1)] = function.code.size();
    } else if (token == ".shared") {
      parseShared();
    } else if (token.starts_with('.')) {
      if (token == ".param" || token == ".local")
        parseLocal(function);
      skipStatement();
    } else {
      function.code.push_back(parseInstruction(token));
    }
  }
  for (Instruction &instruction : function.code)
    if (!instruction.label.empty())
      instruction.target = labels.at(instruction.label);
  function.cooperates = std::ranges::any_of(function.code, isCollective);
  function.numRegisters = registers.size();
  module.functions[name] = std::move(function);
}

void Parser::parseModule() {
  while (!tokens.empty()) {
    std::string token = take();
    if (token == ".global" || token == ".const")
      parseGlobal();
    else if (token == ".shared")
      parseShared();
    else if (token == ".entry" || token == ".func")
      parseFunction(token == ".entry");
    else if (token == ".version" || token == ".target" ||
             token == ".address_size")
      take();
    else if (token != ".visible" && token != ".weak")
      die("unexpected '" + token + "' in the PTX");
  }
}

void mock::parse(const std::string &ptx, Module &module) {
  Parser(ptx, module).parseModule();
}
