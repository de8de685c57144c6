#!/bin/sh
echo "checking core"
